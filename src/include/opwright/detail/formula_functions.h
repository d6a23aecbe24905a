// The rarer functions of the formula language. Only the formulas that use one include this.
#pragma once

#include "opwright/detail/math_bessel.h"
#include "opwright/detail/math_bits.h"
#include "opwright/detail/math_division.h"
#include "opwright/detail/math_erfinv.h"
#include "opwright/detail/math_gamma.h"
#include "opwright/errors.h"
#include "opwright/tensor.h"

namespace opwright::math {

// A formula's check of its attributes.
template <typename T>
T expect(T value, bool holds, const char* message) {
  if (!holds) throw ValueError(message);
  return value;
}

// For a call on integers, before it writes anything.
void expect_divisor(const char* name, const Tensor& divisor);
void expect_divisor(const char* name, double divisor);

}  // namespace opwright::math

// As in formula_ops.h.
namespace opwright::detail::recorded {

Tensor remainder(const Tensor& x, const Tensor& y);
Tensor floor_divide(const Tensor& x, const Tensor& y);
Tensor bitwise_and(const Tensor& x, const Tensor& y);
Tensor bitwise_or(const Tensor& x, const Tensor& y);
Tensor bitwise_xor(const Tensor& x, const Tensor& y);
Tensor copysign(const Tensor& x, const Tensor& y);

using Function = Tensor(const Tensor& x);
Function lgamma, digamma, trigamma, erfinv, i0, i0e, i1, i1e;
Tensor polygamma(double order, const Tensor& x);

}  // namespace opwright::detail::recorded
