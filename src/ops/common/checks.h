// Checks, besides those of meta_tensor.h. Each throws an error that names the argument.
#pragma once

#include "opwright/errors.h"
#include "opwright/meta_tensor.h"

namespace opwright::support {

using In = const MetaTensor&;
using Out = MetaTensor*;

inline void expect_floats(const char* argument, In tensor, const Shape& shape) {
  if (!tensor) return;
  expect_floating(argument, tensor);
  expect_shape(argument, tensor, shape);
}

inline void expect_rank(const char* argument, In tensor, int64_t rank, bool or_more = false) {
  expect_floating(argument, tensor);
  if (tensor.rank() == rank || (or_more && tensor.rank() > rank)) return;
  throw ValueError(argument, " must have ", rank, or_more ? " or more" : "",
                   " axes, but has shape ", tensor.shape());
}

inline void expect_dtype(const char* argument, In tensor, DType dtype) {
  if (tensor && tensor.dtype() != dtype) {
    throw TypeError(argument, " must be ", dtype, ", but is ", tensor.dtype());
  }
}

inline void expect_probability(const char* argument, double p) {
  if (!(p >= 0 && p <= 1)) throw ValueError(argument, " must be in [0, 1], but is ", p);
}

}  // namespace opwright::support
