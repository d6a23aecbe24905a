#include "ops/linalg/matrices.h"
#include "opwright/dygraph_functions.h"
#include "opwright/op/matmul.h"
#include "opwright/operators.h"

namespace opwright::composite {

void matmul_grad(const Tensor& x, const Tensor& y, const Tensor& out_grad, bool transpose_x,
                 bool transpose_y, Tensor* x_grad, Tensor* y_grad) {
  const support::MatrixShapes shapes(x.shape(), y.shape(), out_grad.shape());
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

}  // namespace opwright::composite
