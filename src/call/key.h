// Which of an op's kernels a call runs.
#pragma once

#include "opwright/detail/op.h"

namespace opwright::detail {

// Works out the kernel's dtype from those of the inputs.
class DTypeChoice {
 public:
  explicit DTypeChoice(const Op& op) : op_(op), is_formula_(op.has(kFormula)) {}

  void add(const TensorSpec& input, DType dtype) {
    if (!input.has(kPicksDType)) return;
    if (first_ == DType::undefined) first_ = dtype;
    if (is_formula_ || is_floating(dtype)) widest_ = promote(widest_, dtype);
  }

  DType result(DType requested = DType::undefined) const {
    const DType dtype = requested != DType::undefined ? requested
                        : widest_ != DType::undefined ? widest_
                        : first_ != DType::undefined  ? first_
                                                      : DType::float32;
    return op_.has(kPromotesIntegers) && !is_floating(dtype) ? DType::float32 : dtype;
  }

 private:
  const Op& op_;
  const bool is_formula_;
  DType first_ = DType::undefined;
  DType widest_ = DType::undefined;
};

// Whether the op's first kernel runs on the CPU in this very dtype, so that a Call may be skipped.
inline bool runs_unconverted(const Op& op, DType dtype) {
  return dtype >= DType::float32 && op.kernels[0]->has(Place::cpu(), dtype);
}

}  // namespace opwright::detail
