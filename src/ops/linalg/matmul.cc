#include "opwright/op/matmul.h"

#include "ops/linalg/matrices.h"

namespace opwright::kernels {
namespace {

using namespace support;

Tensor as_matrices(const Context& ctx, const Tensor& tensor, const Shape& shape,
                   bool transpose = false) {
  if (tensor.shape() != shape) return ctx.reshape(tensor, shape);
  return transpose ? transposed(tensor) : tensor;
}

}  // namespace

template <typename T>
void matmul(const Context& ctx, const Tensor& x, const Tensor& y, bool transpose_x,
            bool transpose_y, Tensor* out) {
  const MatrixShapes shapes(x.shape(), y.shape(), out->shape());
  multiply_matrices<T>(ctx, as_matrices(ctx, x, shapes.x, transpose_x),
                       as_matrices(ctx, y, shapes.y, transpose_y),
                       as_matrices(ctx, *out, shapes.out));
}
OPWRIGHT_INSTANTIATE(matmul);

template <typename T>
void matmul_grad(const Context& ctx, const Tensor& x, const Tensor& y, const Tensor& out_grad,
                 bool transpose_x, bool transpose_y, Tensor* x_grad, Tensor* y_grad) {
  const MatrixShapes shapes(x.shape(), y.shape(), out_grad.shape());
  const Tensor g = as_matrices(ctx, out_grad, shapes.out);
  // The gradient of a transposed operand is the transposed product.
  const auto multiply = [&](const Tensor& a, const Tensor& b, bool transpose, const Tensor& out) {
    if (transpose) return multiply_matrices<T>(ctx, transposed(b), transposed(a), out);
    multiply_matrices<T>(ctx, a, b, out);
  };
  if (x_grad) {
    multiply(g, transposed(as_matrices(ctx, y, shapes.y, transpose_y)), transpose_x && x.rank() > 1,
             as_matrices(ctx, *x_grad, shapes.x));
  }
  if (y_grad) {
    multiply(transposed(as_matrices(ctx, x, shapes.x, transpose_x)), g, transpose_y && y.rank() > 1,
             as_matrices(ctx, *y_grad, shapes.y));
  }
}
OPWRIGHT_INSTANTIATE(matmul_grad);

}  // namespace opwright::kernels
