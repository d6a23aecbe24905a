// Composite rules, and the functions that `invoke` names.
#include "dialect/declarations.h"
#include "opwright/dygraph_functions.h"
#include "opwright/operators.h"

namespace dialect::composite {

void copies_grad(const TensorList& out_grad, Tensor* x_grad) {
  *x_grad = out_grad.at(0);
  for (size_t k = 1; k < out_grad.size(); ++k) *x_grad = *x_grad + out_grad[k] * (k + 1);
}

void square_plus_grad(const Tensor&, const Tensor& slope, const Tensor& out_grad, Tensor* bias_grad,
                      Tensor* x_grad) {
  if (bias_grad) *bias_grad = out_grad;
  if (x_grad) *x_grad = slope * out_grad;
}

void square_plus_through_slope(const Tensor& slope_grad, Tensor* x_grad) {
  if (x_grad) *x_grad = 2 * slope_grad;
}

void gated_grad(const Tensor& gate, const Tensor& out_grad, Tensor* x_grad) {
  *x_grad = ::opwright::ops::where(gate > 0, out_grad, constant(0, out_grad));
}

}  // namespace dialect::composite

namespace dialect::manual {

std::tuple<Tensor, Tensor> cube_double_grad_impl(const Tensor& x, const Tensor& g,
                                                 const Tensor& v) {
  return {6 * x * g * v, 3 * x * x * v};
}

void cube_triple_grad_impl(const Tensor& x, const Tensor& g, const Tensor& v, const Tensor& a,
                           const Tensor& b, Tensor* x_grad, Tensor* g_grad, Tensor* v_grad) {
  if (x_grad) *x_grad = 6 * g * v * a + 6 * x * v * b;
  if (g_grad) *g_grad = 6 * x * v * a;
  if (v_grad) *v_grad = 6 * x * g * a + 3 * x * x * b;
}

Tensor gated_impl(const Tensor& x, const Tensor& gate, const Tensor& offset) {
  return ::opwright::ops::where(gate > 0, x, constant(0, x)) + offset;
}

}  // namespace dialect::manual
