// Matrix products for CPU kernels.
#pragma once

#include <cstdint>
#include <functional>

#include "opwright/convert.h"

namespace opwright {

// A row-major matrix in memory, which a product may read transposed.
template <typename T>
struct Matrix {
  const T* data;
  int64_t row_stride;
  bool transposed = false;

  // The part that starts at this row and column, counted as the product reads them.
  Matrix from(int64_t row, int64_t column) const {
    const int64_t offset = transposed ? column * row_stride + row : row * row_stride + column;
    return {data + offset, row_stride, transposed};
  }
};

// c[m, n] = alpha * a[m, k] @ b[k, n] + beta * c, for float and double, on the library's threads.
// With beta zero, c is not read. With alpha zero, a and b are not.
template <typename T>
void gemm(int64_t m, int64_t n, int64_t k, T alpha, Matrix<T> a, Matrix<T> b, T beta, T* c,
          int64_t c_row_stride);

// The same for float16 and bfloat16, where Result is T or float. It sums in float and rounds once.
template <typename T, typename Result, typename = std::enable_if_t<is_16bit(dtype_of<T>)>>
void gemm(int64_t m, int64_t n, int64_t k, float alpha, Matrix<T> a, Matrix<T> b, float beta,
          Result* c, int64_t c_row_stride);

// Part of a product's result, with room for its sums: [rows, columns], contiguous, uninitialised.
template <typename Sum>
struct ResultBlock {
  int64_t row, column, rows, columns;
  Sum* sums;
};

// For work on a product's sums before they are stored. Calls `body` on the library's threads, with
// blocks that cover [m, n] and suit gemm. Sum is float or double.
template <typename Sum>
void for_each_result_block(int64_t m, int64_t n, int64_t k,
                           const std::function<void(const ResultBlock<Sum>&)>& body);

}  // namespace opwright
