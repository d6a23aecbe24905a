#include "opwright/dygraph_functions.h"
#include "opwright/op/add_n.h"
#include "opwright/op/sparse_mask_as.h"
#include "opwright/op/sparse_with_values.h"

namespace opwright::composite {
namespace {

Tensor in_layout_of(const Tensor& like, const Tensor& tensor) {
  if (like.pattern()) return ops::sparse_mask_as(tensor, like);
  return tensor.pattern() ? ops::sparse_to_dense(tensor) : tensor;
}

}  // namespace

void add_n_grad(const TensorList& inputs, const Tensor& out_grad,
                const TensorPointers& inputs_grad) {
  for (size_t i = 0; i < inputs_grad.size(); ++i) {
    if (inputs_grad[i] && is_floating(inputs[i].dtype())) {
      *inputs_grad[i] = in_layout_of(inputs[i], out_grad);
    }
  }
}

void sparse_mask_as_grad(const Tensor& x, const Tensor& mask, const Tensor& out_grad,
                         Tensor* x_grad) {
  *x_grad = in_layout_of(x, ops::sparse_mask_as(out_grad, mask));
}

void sparse_with_values_grad(const Tensor& mask, const Tensor& out_grad, Tensor* values_grad) {
  *values_grad = ops::sparse_values(ops::sparse_mask_as(out_grad, mask));
}

}  // namespace opwright::composite
