#include "ops/common/op.h"
#include "ops/sparse_axes/moving.h"

namespace opwright::kernels {

template <typename T>
void sparse_transpose(const Context& ctx, const Tensor& x, const IntArray& perm, Tensor* out) {
  const Shape shape = permuted(x.shape(), perm);
  const IntArray strides = permuted(contiguous_strides(shape), inverse_permutation(x.rank(), perm));
  *out = moved(ctx, x, shape, restride(x.meta(), strides));
}
OPWRIGHT_INSTANTIATE(sparse_transpose);

template <typename T>
void sparse_transpose_grad(const Context& ctx, const Tensor& out_grad, const IntArray& perm,
                           Tensor* x_grad) {
  sparse_transpose<T>(ctx, out_grad, inverse_permutation(out_grad.rank(), perm), x_grad);
}
OPWRIGHT_INSTANTIATE(sparse_transpose_grad);

}  // namespace opwright::kernels
