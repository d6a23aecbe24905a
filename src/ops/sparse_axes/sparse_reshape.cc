#include "ops/common/op.h"
#include "ops/sparse_axes/moving.h"
#include "opwright/api.h"

namespace opwright::kernels {

template <typename T>
void sparse_reshape(const Context& ctx, const Tensor& x, const IntArray& shape, Tensor* out) {
  const Tensor model = api::reshape(Tensor::empty(x.shape(), x.dtype(), Place::meta()), shape);
  *out = moved(ctx, x, model.shape(), element_keys(x.meta()));
}
OPWRIGHT_INSTANTIATE(sparse_reshape);

template <typename T>
void sparse_reshape_grad(const Context& ctx, const Tensor& out_grad, Tensor* x_grad) {
  move_back(ctx, out_grad, element_keys(x_grad->meta()), x_grad);
}
OPWRIGHT_INSTANTIATE(sparse_reshape_grad);

}  // namespace opwright::kernels
