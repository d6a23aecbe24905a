// The functions of the formula language, as calls of differentiable standard ops. A formula's
// composite rule is written with these, and so needs none of the generated standard headers.
#pragma once

#include "opwright/detail/op.h"
#include "opwright/operators.h"

namespace opwright::detail::recorded {

// A 0-d tensor that holds a number, or `tensor` itself unless that is absent.
class Numbers {
 public:
  // Takes its dtype and place from the rule's inputs.
  explicit Numbers(std::initializer_list<TensorArgument> inputs);
  Tensor operator()(double value) const;
  Tensor operator()(const Tensor& tensor) const { return tensor ? tensor : (*this)(0); }
  Tensor truth(bool value) const;
  // A bool tensor as zeros and ones.
  Tensor from_truth(const Tensor& truth) const;

 private:
  DType dtype_ = DType::float32;
  Place place_;
};

Tensor select(const Tensor& condition, const Tensor& x, const Tensor& y);
// The value of `x`, but only where `condition` holds does a gradient pass back to it. This keeps
// the NaNs of a branch that is not taken out of higher orders.
Tensor gate(const Tensor& condition, const Tensor& x);
Tensor gate_not(const Tensor& condition, const Tensor& x);
// Sums over the axes of `broadcast` that `shape` lacks.
Tensor fit(const Tensor& x, const Shape& broadcast, const Shape& shape);
// `x`, recorded as depending on `inputs` with a derivative of zero.
Tensor with_zero_gradient(const Tensor& x, const TensorList& inputs);

#define OPWRIGHT_DETAIL_UNARY_OPS(each)                                                          \
  each(abs) each(acos) each(acosh) each(asin) each(asinh) each(atan) each(atanh) each(ceil)      \
      each(cos) each(cosh) each(erf) each(erfc) each(exp) each(expm1) each(floor) each(isfinite) \
          each(isinf) each(isnan) each(log) each(log10) each(log1p) each(log2) each(logical_not) \
              each(round) each(rsqrt) each(sigmoid) each(sign) each(sin) each(sinh) each(sqrt)   \
                  each(tan) each(tanh) each(trunc)

#define OPWRIGHT_DETAIL_BINARY_OPS(each) \
  each(atan2) each(logical_and) each(logical_or) each(maximum) each(minimum)

#define OPWRIGHT_DETAIL_DECLARE(name) Tensor name(const Tensor& x);
OPWRIGHT_DETAIL_UNARY_OPS(OPWRIGHT_DETAIL_DECLARE)
#undef OPWRIGHT_DETAIL_DECLARE

#define OPWRIGHT_DETAIL_DECLARE(name) Tensor name(const Tensor& x, const Tensor& y);
OPWRIGHT_DETAIL_BINARY_OPS(OPWRIGHT_DETAIL_DECLARE)
OPWRIGHT_DETAIL_DECLARE(pow)
#undef OPWRIGHT_DETAIL_DECLARE

}  // namespace opwright::detail::recorded
