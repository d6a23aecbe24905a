// Arithmetic on tensors through the standard ops, for composite rules and C++ programs.
// All of it is recorded. A number never widens a tensor of its own kind.
#pragma once

#include "opwright/tensor.h"

namespace opwright {

// A 0-d tensor on the place of `like`, with the dtype in which `value` meets it.
Tensor constant(Scalar value, const Tensor& like);
// Sums over the axes along which `shape` was broadcast.
Tensor sum_to(const Tensor& x, const Shape& shape);

Tensor operator-(const Tensor& x);

#define OPWRIGHT_DETAIL_OPERATOR(symbol)                    \
  Tensor operator symbol(const Tensor& x, const Tensor& y); \
  Tensor operator symbol(const Tensor& x, Scalar y);        \
  Tensor operator symbol(Scalar x, const Tensor& y)

OPWRIGHT_DETAIL_OPERATOR(+);
OPWRIGHT_DETAIL_OPERATOR(-);
OPWRIGHT_DETAIL_OPERATOR(*);
OPWRIGHT_DETAIL_OPERATOR(/);
OPWRIGHT_DETAIL_OPERATOR(<);
OPWRIGHT_DETAIL_OPERATOR(<=);
OPWRIGHT_DETAIL_OPERATOR(>);
OPWRIGHT_DETAIL_OPERATOR(>=);
OPWRIGHT_DETAIL_OPERATOR(==);
OPWRIGHT_DETAIL_OPERATOR(!=);

#undef OPWRIGHT_DETAIL_OPERATOR

}  // namespace opwright
