#include "ops/common/op.h"
#include "ops/common/rows.h"
#include "ops/sparse_products/sparse_matrices.h"

namespace opwright {

void infer_meta::sparse::MaskedMatmulInferMeta(In x, In y, In mask, Out out) {
  const MetaTensor product = product_of(x, y);
  expect_shape("mask", mask, product.shape());
  *out = mask.with_dtype(product.dtype());
}

void infer_meta::sparse::MaskedMatmulGradInferMeta(In x, In y, In out_grad, Out x_grad,
                                                   Out y_grad) {
  expect_shape("out_grad", out_grad, product_of(x, y).shape());
  *x_grad = x;
  *y_grad = y;
}

namespace kernels {

template <typename T>
void sparse_masked_matmul(const Context& ctx, const Tensor& x, const Tensor& y, Tensor* out) {
  const Rows<T> columns(ctx, y, -2);
  SparseMatrices(out->meta())
      .sample<T>(1, x.data<T>(), columns.data, x.dim(-1), out->values().data<T>());
}
OPWRIGHT_INSTANTIATE(sparse_masked_matmul);

template <typename T>
void sparse_masked_matmul_grad(const Context& ctx, const Tensor& x, const Tensor& y,
                               const Tensor& out_grad, Tensor* x_grad, Tensor* y_grad) {
  const SparseMatrices matrices(out_grad.meta());
  const T* incoming = out_grad.values().data<T>();
  if (x_grad) {
    const Rows<T> columns(ctx, y, -2);
    matrices.multiply<T>(1, incoming, columns.data, x.dim(-1), x_grad->data<T>());
  }
  if (y_grad) {
    OutputRows<T> columns(ctx, y_grad, -2);
    matrices.multiply_transposed<T>(1, incoming, x.data<T>(), x.dim(-1), columns.data);
    columns.commit(ctx);
  }
}
OPWRIGHT_INSTANTIATE(sparse_masked_matmul_grad);

}  // namespace kernels
}  // namespace opwright
