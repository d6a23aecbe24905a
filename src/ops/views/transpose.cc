#include "ops/common/op.h"

namespace opwright {

void infer_meta::TransposeInferMeta(In x, const IntArray& perm, Out out) {
  *out = MetaTensor(permuted(x.shape(), perm), x.dtype());
}

void infer_meta::TransposeGradInferMeta(In out_grad, const IntArray& perm, Out x_grad) {
  TransposeInferMeta(out_grad, inverse_permutation(out_grad.rank(), perm), x_grad);
}

namespace kernels {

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

}  // namespace kernels

void composite::transpose_grad(const Tensor& out_grad, const IntArray& perm, Tensor* x_grad) {
  *x_grad = ops::transpose(out_grad, inverse_permutation(out_grad.rank(), perm));
}

}  // namespace opwright
