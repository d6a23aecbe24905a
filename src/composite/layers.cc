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
    if (x_grad) *x_grad = out_grad * (y * (s * (1 + x * (1 - s))));
    if (y_grad) *y_grad = out_grad * (x * s);
    return;
  }
  const int64_t last = x.rank() - 1;
  const int64_t half = out_grad.dim(last);
  const auto part = [&](int64_t start) {
    return ops::slice(x, {last}, {start}, {start + half}, {}, {});
  };
  TensorList grads(2);
  swiglu_grad(part(0), part(half), out_grad, &grads[0], &grads[1]);
  *x_grad = ops::concat(grads, last);
}

}  // namespace opwright::composite
