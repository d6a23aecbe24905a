// The functions of the formula language, as calls of differentiable standard ops. A formula's
// composite rule is written with these, and so needs none of the generated standard headers.
#pragma once

#include "opwright/detail/formula_arguments.h"
#include "opwright/detail/op.h"
#include "opwright/operators.h"

namespace opwright::detail::recorded {

// A 0-d tensor that holds a number, or `tensor` itself unless that is absent.
class Numbers {
 public:
  // Takes its dtype and place from the rule's inputs.
  explicit Numbers(std::initializer_list<TensorArgument> inputs);
  DType dtype() const { return dtype_; }
  Place place() const { return place_; }
  Tensor operator()(double value) const;
  Tensor operator()(const Tensor& tensor) const { return tensor ? tensor : (*this)(0); }
  Tensor truth(bool value) const;
  // A bool tensor as zeros and ones, or positions as numbers.
  Tensor from_truth(const Tensor& truth) const;

  // A rule starts again on widened inputs if float32 turns out to be too narrow.
  bool can_widen() const { return can_widen_; }
  static Tensor widen(const Tensor& input);
  // Notes whether a value is finite. A tensor whose data is not at hand counts as finite.
  const Tensor& watch(const Tensor& value);
  // The same for a sum, which does harm long before it is infinite.
  const Tensor& watch_sum(const Tensor& value);
  bool overflowed(std::initializer_list<Tensor*> outputs);

 private:
  bool can_widen_ = false;
  bool overflowed_ = false;
  DType dtype_ = DType::float32;
  Place place_;
};

// Whether its elements can be read now, unlike those of a traced or sharded tensor.
bool is_at_hand(const Tensor& tensor);

Tensor select(const Tensor& condition, const Tensor& x, const Tensor& y);
// The value of `x`, but only where `condition` holds does a gradient pass back to it. This keeps
// the NaNs of a branch that is not taken out of higher orders.
Tensor gate(const Tensor& condition, const Tensor& x);
Tensor gate_not(const Tensor& condition, const Tensor& x);
// Where a gradient is zero and has met an infinity in `product`.
Tensor idle(const Tensor& gradient, const Tensor& product);
// Where nothing may pass back into such a product: at every zero, unless the gradient varies.
Tensor idle_at_any_order(const Tensor& gradient, const Tensor& idle);
// Where a gradient is zero, unless it varies: what it is multiplied by would then still matter.
Tensor unused(const Tensor& gradient);
// Replaces each by a recorded copy, whose values a kernel may then overwrite.
void copy_each(std::initializer_list<Tensor*> outputs);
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
OPWRIGHT_DETAIL_DECLARE(normal_cdf)
OPWRIGHT_DETAIL_DECLARE(normal_pdf)
#undef OPWRIGHT_DETAIL_DECLARE

#define OPWRIGHT_DETAIL_DECLARE(name) Tensor name(const Tensor& x, const Tensor& y);
OPWRIGHT_DETAIL_BINARY_OPS(OPWRIGHT_DETAIL_DECLARE)
OPWRIGHT_DETAIL_DECLARE(pow)
#undef OPWRIGHT_DETAIL_DECLARE

}  // namespace opwright::detail::recorded
