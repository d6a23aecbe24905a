// Matrix products for CPU kernels.
#pragma once

#include <cstdint>

namespace opwright {

// A row-major matrix in memory, which a product may read transposed.
template <typename T>
struct Matrix {
  const T* data;
  int64_t row_stride;
  bool transposed = false;
};

// c[m, n] = alpha * a[m, k] @ b[k, n] + beta * c, for float and double, on the library's threads.
// With beta zero, c is not read.
template <typename T>
void gemm(int64_t m, int64_t n, int64_t k, T alpha, Matrix<T> a, Matrix<T> b, T beta, T* c,
          int64_t c_row_stride);

}  // namespace opwright
