// Batches of matrices with any strides, as the matrix kernels see them. T is any floating type.
// With 16-bit operands, `out` may be float32; sums are float32, and are rounded once.
#pragma once

#include "opwright/convert.h"
#include "opwright/kernel.h"

namespace opwright::support {

// A view with the last two axes swapped.
Tensor transposed(const Tensor& matrices);

// out = a @ b. Batch axes broadcast, and those that the contiguous
// `out` lacks are summed over. With `adds`, the product is added to `out`.
template <typename T>
void multiply_matrices(const Context& ctx, const Tensor& a, const Tensor& b, Tensor out,
                       bool adds = false);

// The same, or with `transposes` its transpose, which is the gradient of a transposed operand.
template <typename T>
void write_product(const Context& ctx, const Tensor& a, const Tensor& b, bool transposes,
                   const Tensor& out, bool adds = false) {
  if (transposes) return multiply_matrices<T>(ctx, transposed(b), transposed(a), out, adds);
  multiply_matrices<T>(ctx, a, b, out, adds);
}

// out = alpha * a @ b + beta * out, for single matrices with any strides. With beta zero, `out` is
// not read.
template <typename T>
void add_product(const Context& ctx, Widened<T> alpha, Tensor a, Tensor b, Widened<T> beta,
                 Tensor* out);

// The sum of a matrix's rows, into a vector. A 16-bit matrix is not copied.
template <typename T>
void sum_of_rows(const Context& ctx, const Tensor& matrix, Tensor* out);

}  // namespace opwright::support
