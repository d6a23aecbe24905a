// Writing a job down as its kernel reads it.
#pragma once

#include "cuda/tiling.h"

namespace opwright::detail::cuda {

class PlanWriter {
 public:
  PlanWriter(const Job& job, const TeamTiling& tiling) : job_(job), tiling_(tiling) {}

  // A result of the step, with how it lies in memory beyond what its Access says.
  struct Layout {
    int64_t copy_bytes = 0;
    DimSet spans = 0;
    int addend_bits = 0;
  };

  void add(const Step& step, const std::vector<Layout>& layouts);
  // With `adds`, only the scatters that are sums run, for the second time.
  void launch(bool adds);

 private:
  Operand& add_operand(const Access& access, size_t number, int64_t item);
  bool is_always_inside(const Move& move) const;

  const Job& job_;
  const TeamTiling& tiling_;
  std::vector<Pass> passes_;
  std::vector<Operand> operands_;
  std::vector<int64_t> strides_;
  std::vector<Limit> limits_;
  // The first pass of the recurrence that is being stepped, and that recurrence.
  size_t leader_ = 0;
  int cycle_ = -1;
};

}  // namespace opwright::detail::cuda
