// Batches of matrices with any strides, as the matrix kernels see them.
#pragma once

#include "opwright/kernel.h"

namespace opwright::support {

// A view with the last two axes swapped.
Tensor transposed(const Tensor& matrices);

// out = a @ b for float or double matrices. Batch axes broadcast, and those that the contiguous
// `out` lacks are summed over.
template <typename T>
void multiply_matrices(const Context& ctx, const Tensor& a, const Tensor& b, Tensor out);

// out = alpha * a @ b + beta * out, for single matrices. With beta zero, `out` is not read.
template <typename T>
void add_product(const Context& ctx, T alpha, Tensor a, Tensor b, T beta, Tensor* out);

// The shapes of matmul's operands and result once a vector is made a row or a column.
struct MatrixShapes {
  MatrixShapes(const Shape& x, const Shape& y, const Shape& out);
  Shape x, y, out;
};

}  // namespace opwright::support
