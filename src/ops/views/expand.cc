#include "ops/common/axes.h"
#include "opwright/op/expand.h"
#include "opwright/op/transpose.h"

namespace opwright::kernels {

using namespace support;

template <typename T>
void transpose(const Context&, const Tensor& x, const IntArray& perm, Tensor* out) {
  *out = x.as_strided(permuted(x.shape(), perm), permuted(x.strides(), perm));
}
OPWRIGHT_INSTANTIATE(transpose);

template <typename T>
void transpose_grad(const Context& ctx, const Tensor& out_grad, const IntArray& perm,
                    Tensor* x_grad) {
  transpose<T>(ctx, out_grad, inverse_permutation(out_grad.rank(), perm), x_grad);
}
OPWRIGHT_INSTANTIATE(transpose_grad);

template <typename T>
void expand(const Context&, const Tensor& x, const IntArray& shape, Tensor* out) {
  const Shape result = expanded_shape(x.shape(), shape);
  IntArray strides(result.size(), 0);
  for (int64_t i = 0; i < x.rank(); ++i) {
    if (x.shape()[i] != 1) strides[result.size() - x.rank() + i] = x.strides()[i];
  }
  *out = x.as_strided(result, strides);
}
OPWRIGHT_INSTANTIATE(expand);

template <typename T>
void expand_grad(const Context& ctx, const Tensor& out_grad, Tensor* x_grad) {
  ctx.sum_to(out_grad, x_grad);
}
OPWRIGHT_INSTANTIATE(expand_grad);

}  // namespace opwright::kernels
