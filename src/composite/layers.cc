#include "opwright/dygraph_functions.h"
#include "opwright/op/addmm.h"
#include "opwright/op/swiglu.h"
#include "opwright/operators.h"

namespace opwright::composite {

void addmm_grad(const Tensor& input, const Tensor& x, const Tensor& y, const Tensor& out_grad,
                double alpha, double beta, Tensor* input_grad, Tensor* x_grad, Tensor* y_grad) {
  if (input_grad) *input_grad = sum_to(out_grad, input.shape()) * beta;
  if (x_grad) *x_grad = ops::matmul(out_grad, y, false, true) * alpha;
  if (y_grad) *y_grad = ops::matmul(x, out_grad, true, false) * alpha;
}

void swiglu_grad(const Tensor& x, const Tensor& y, const Tensor& out_grad, Tensor* x_grad,
                 Tensor* y_grad) {
  if (y) {
    const Tensor s = ops::sigmoid(x);
    if (x_grad) *x_grad = out_grad * y * (s * (1 + x * (1 - s)));
    if (y_grad) *y_grad = out_grad * (x * s);
    return;
  }
  // The halves get an axis of their own, along which they are told apart.
  const Shape halves{out_grad.numel() ? out_grad.numel() / out_grad.dim(-1) : 0, 2,
                     out_grad.dim(-1)};
  const Tensor both = ops::reshape(x, halves);
  const Tensor zero = constant(0, x);
  const Tensor first = ops::one_hot(ops::full({}, 0, DType::int64, x.place()), 2);
  const Tensor is_gate = ops::reshape(first == 1, {2, 1});
  const Tensor gate = ops::sum(ops::where(is_gate, both, zero), {1}, DType::undefined, true);
  const Tensor value = ops::sum(ops::where(is_gate, zero, both), {1}, DType::undefined, true);
  Tensor gate_grad, value_grad;
  swiglu_grad(gate, value, ops::reshape(out_grad, gate.shape()), &gate_grad, &value_grad);
  *x_grad = ops::reshape(ops::where(is_gate, gate_grad, value_grad), x.shape());
}

}  // namespace opwright::composite
