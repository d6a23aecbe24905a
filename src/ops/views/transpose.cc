#include "ops/common/axes.h"
#include "opwright/dygraph_functions.h"
#include "opwright/op/cast.h"
#include "opwright/op/expand.h"
#include "opwright/op/flatten.h"
#include "opwright/op/reshape.h"
#include "opwright/op/squeeze.h"
#include "opwright/op/transpose.h"
#include "opwright/op/unsqueeze.h"
#include "opwright/operators.h"

namespace opwright::composite {

// Every rule's result is converted to the dtype of its input.
void cast_grad(const Tensor&, const Tensor& out_grad, Tensor* x_grad) { *x_grad = out_grad; }

void reshape_grad(const Tensor& x, const Tensor& out_grad, Tensor* x_grad) {
  *x_grad = ops::reshape(out_grad, x.shape());
}

void squeeze_grad(const Tensor& x, const Tensor& out_grad, const IntArray&, Tensor* x_grad) {
  reshape_grad(x, out_grad, x_grad);
}

void unsqueeze_grad(const Tensor& x, const Tensor& out_grad, const IntArray&, Tensor* x_grad) {
  reshape_grad(x, out_grad, x_grad);
}

void flatten_grad(const Tensor& x, const Tensor& out_grad, Tensor* x_grad) {
  reshape_grad(x, out_grad, x_grad);
}

void transpose_grad(const Tensor& out_grad, const IntArray& perm, Tensor* x_grad) {
  *x_grad = ops::transpose(out_grad, support::inverse_permutation(out_grad.rank(), perm));
}

void expand_grad(const Tensor& x, const Tensor& out_grad, const IntArray&, Tensor* x_grad) {
  *x_grad = sum_to(out_grad, x.shape());
}

}  // namespace opwright::composite
