#include "opwright/dygraph_functions.h"
#include "opwright/op/argsort.h"
#include "opwright/op/topk.h"

namespace opwright::composite {
namespace {

// Adds each gradient to the element of x that it came from.
Tensor send_back(const Tensor& x, const Tensor& indices, const Tensor& out_grad, int axis) {
  const Tensor zeros = ops::full(x.shape(), 0, out_grad.dtype(), out_grad.place());
  return ops::put_along_axis(zeros, indices, out_grad, axis, "add");
}

}  // namespace

void argsort_grad(const Tensor& indices, const Tensor& x, const Tensor& out_grad, int axis, bool,
                  bool, Tensor* x_grad) {
  *x_grad = send_back(x, indices, out_grad, axis);
}

void topk_grad(const Tensor& x, const Tensor& indices, const Tensor& out_grad, Scalar, int axis,
               bool, bool, Tensor* x_grad) {
  *x_grad = send_back(x, indices, out_grad, axis);
}

}  // namespace opwright::composite
