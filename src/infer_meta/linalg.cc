#include "opwright/op/matmul.h"

namespace opwright::infer_meta {

void MatmulInferMeta(const MetaTensor& x, const MetaTensor& y, bool transpose_x, bool transpose_y,
                     MetaTensor* out) {
  if (x.rank() == 0 || y.rank() == 0) {
    throw ValueError("x and y need at least one axis, but have shapes ", x.shape(), " and ",
                     y.shape());
  }
  if (is_floating(x.dtype()) != is_floating(y.dtype())) {
    expect_floating("x", x);
    expect_floating("y", y);
  }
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

}  // namespace opwright::infer_meta
