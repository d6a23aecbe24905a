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

// A float would lose its fraction, and its gradient, in a tensor of integers.
inline void expect_same_kind(const char* argument, In given, const char* target_name, In target) {
  if (given.dtype() == target.dtype()) return;
  if (is_floating(given.dtype()) && is_floating(target.dtype())) return;
  throw TypeError(argument, " must be ",
                  is_floating(target.dtype()) ? "floating" : name_of(target.dtype()), " like ",
                  target_name, ", but is ", given.dtype());
}

// For the operands of a product: floats of any widths, or integers of one dtype.
inline void expect_alike(const char* first, In x, const char* second, In y) {
  if (is_floating(x.dtype()) || is_floating(y.dtype())) {
    expect_floating(first, x);
    expect_floating(second, y);
  } else if (x.dtype() != y.dtype()) {
    throw TypeError("integers must have one dtype, but ", first, " is ", x.dtype(), " and ", second,
                    " is ", y.dtype());
  }
}

inline void expect_both_or_neither(const char* first_name, In first, const char* second_name,
                                   In second) {
  if (first.defined() == second.defined()) return;
  throw ValueError(first_name, " and ", second_name, " must be given together, but ",
                   first ? second_name : first_name, " is None");
}

inline void expect_probability(const char* argument, double p) {
  if (!(p >= 0 && p <= 1)) throw ValueError(argument, " must be in [0, 1], but is ", p);
}

}  // namespace opwright::support
