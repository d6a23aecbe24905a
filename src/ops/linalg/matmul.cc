#include "ops/common/matrices.h"
#include "ops/common/op.h"
#include "ops/linalg/integers.h"

namespace opwright {
namespace {

// The shapes of matmul's operands and result once a vector is made a row or a column.
struct MatrixShapes {
  MatrixShapes(const Shape& x_shape, const Shape& y_shape, const Shape& out_shape)
      : x(x_shape), y(y_shape), out(out_shape) {
    if (y.size() == 1) {
      y.push_back(1);
      out.push_back(1);
    }
    if (x.size() == 1) {
      x.insert(x.begin(), 1);
      out.insert(out.end() - 1, 1);
    }
  }

  Shape x, y, out;
};

}  // namespace

void infer_meta::MatmulInferMeta(In x, In y, bool transpose_x, bool transpose_y, Out out) {
  if (x.rank() == 0 || y.rank() == 0) {
    throw ValueError("x and y need at least one axis, but have shapes ", x.shape(), " and ",
                     y.shape());
  }
  expect_alike("x", x, "y", y);
  const int64_t x_inner = x.dim(x.rank() > 1 && transpose_x ? -2 : -1);
  const int64_t y_inner = y.dim(y.rank() > 1 && !transpose_y ? -2 : -1);
  if (x_inner != y_inner) {
    throw ValueError("x of shape ", x.shape(), transpose_x ? ", transposed," : "", " has ", x_inner,
                     " columns, but y of shape ", y.shape(), transpose_y ? ", transposed," : "",
                     " has ", y_inner, " rows");
  }
  const auto batch = [](const MetaTensor& tensor) {
    return Shape(tensor.shape().begin(), tensor.shape().end() - (tensor.rank() > 1 ? 2 : 1));
  };
  Shape shape = broadcast_shapes(batch(x), batch(y));
  if (x.rank() > 1) shape.push_back(x.dim(transpose_x ? -1 : -2));
  if (y.rank() > 1) shape.push_back(y.dim(transpose_y ? -2 : -1));
  *out = MetaTensor(shape, promote(x.dtype(), y.dtype()));
}

namespace kernels {
namespace {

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
  const Tensor a = as_matrices(ctx, x, shapes.x, transpose_x);
  const Tensor b = as_matrices(ctx, y, shapes.y, transpose_y);
  if constexpr (std::is_integral_v<T>) {
    multiply_integers<T>(ctx, a, b, as_matrices(ctx, *out, shapes.out));
  } else {
    multiply_matrices<T>(ctx, a, b, as_matrices(ctx, *out, shapes.out));
  }
}
OPWRIGHT_INSTANTIATE(matmul);

template <typename T>
void matmul_grad(const Context& ctx, const Tensor& x, const Tensor& y, const Tensor& out_grad,
                 bool transpose_x, bool transpose_y, Tensor* x_grad, Tensor* y_grad) {
  const MatrixShapes shapes(x.shape(), y.shape(), out_grad.shape());
  const Tensor g = as_matrices(ctx, out_grad, shapes.out);
  if (x_grad) {
    write_product<T>(ctx, g, transposed(as_matrices(ctx, y, shapes.y, transpose_y)),
                     transpose_x && x.rank() > 1, as_matrices(ctx, *x_grad, shapes.x),
                     ctx.accumulates(x_grad));
  }
  if (y_grad) {
    write_product<T>(ctx, transposed(as_matrices(ctx, x, shapes.x, transpose_x)), g,
                     transpose_y && y.rank() > 1, as_matrices(ctx, *y_grad, shapes.y),
                     ctx.accumulates(y_grad));
  }
}
OPWRIGHT_INSTANTIATE(matmul_grad);

}  // namespace kernels

void composite::matmul_grad(const Tensor& x, const Tensor& y, const Tensor& out_grad,
                            bool transpose_x, bool transpose_y, Tensor* x_grad, Tensor* y_grad) {
  const MatrixShapes shapes(x.shape(), y.shape(), out_grad.shape());
  const auto shaped = [](const Tensor& tensor, const Shape& shape) {
    return tensor.shape() == shape ? tensor : ops::reshape(tensor, shape);
  };
  const Tensor g = shaped(out_grad, shapes.out);
  transpose_x &= x.rank() > 1;
  transpose_y &= y.rank() > 1;
  if (x_grad) {
    const Tensor b = shaped(y, shapes.y);
    const Tensor product =
        transpose_x ? ops::matmul(b, g, transpose_y, true) : ops::matmul(g, b, false, !transpose_y);
    *x_grad = shaped(sum_to(product, shapes.x), x.shape());
  }
  if (y_grad) {
    const Tensor a = shaped(x, shapes.x);
    const Tensor product =
        transpose_y ? ops::matmul(g, a, true, transpose_x) : ops::matmul(a, g, !transpose_x, false);
    *y_grad = shaped(sum_to(product, shapes.y), y.shape());
  }
}

}  // namespace opwright
