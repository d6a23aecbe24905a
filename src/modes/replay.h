// Runs a traced graph: a list of eager calls over numbered values.
#pragma once

#include <atomic>

#include "call/invocation.h"

namespace opwright::detail {

class Replay {
 public:
  static constexpr uint32_t kAbsent = ~uint32_t{0};
  // The values in one input or output. One that is no list has one member.
  using Operand = SmallVector<uint32_t, 1>;

  struct Step {
    const Op* op;  // null for a method of Tensor
    bool recorded;
    std::vector<Operand> inputs;
    std::vector<Attribute> attributes;
    // A gradient that is absent here is not computed.
    std::vector<Operand> outputs;
    // Null for detach. Any other may give the tensor itself, with its history.
    Tensor (*method)(const Tensor&) = nullptr;
  };

  // `types` are tensors with no data, and `type_of` picks one for each value. The program's inputs
  // are the first values, and its constants come next.
  Replay(TensorList types, std::vector<uint32_t> type_of, size_t input_count, TensorList constants,
         std::vector<Step> steps, std::vector<uint32_t> results);
  Replay(const Replay&) = delete;
  ~Replay();

  // The inputs, then the constants. Throws ValueError unless each has the type that was traced.
  TensorList gather(Span<const Tensor*> inputs) const;
  TensorList run(const TensorList& given) const;

  const TensorList& constants() const { return constants_; }

  // For deferred.h.
  bool may_defer() const { return may_defer_; }
  // The positions of the results that a recorded run could give a history.
  std::vector<size_t> results_with_history(const TensorList& given) const;

 private:
  struct Plan {
    // Defined if the kernel can be called with nothing but its outputs prepared.
    DType kernel_dtype = DType::undefined;
    std::vector<uint32_t> dead;
    // Later steps read only the shapes of these.
    std::vector<uint32_t> hollow;
  };
  class Run;

  const Tensor& type(uint32_t value) const { return types_[type_of_[value]]; }
  size_t given_count() const { return input_count_ + constants_.size(); }
  void plan_cleanups();
  DType direct_dtype(const Step& step) const;
  bool suits_deferring() const;

  TensorList types_;
  std::vector<uint32_t> type_of_;
  size_t input_count_;
  TensorList constants_;
  std::vector<Step> steps_;
  std::vector<uint32_t> results_;
  std::vector<Plan> plans_;
  bool may_defer_;
  // Left by the last call for the next. Calls that overlap make their own.
  mutable std::atomic<Run*> idle_ = nullptr;
};

}  // namespace opwright::detail
