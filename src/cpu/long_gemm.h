// BLAS adds along the inner axis in float, with an error that grows with its length. So a long
// product is the sum of its two halves, and the error grows with the logarithm.
#pragma once

#include "opwright/gemm.h"
#include "opwright/tensor.h"

namespace opwright::detail {

// The longest inner axis that is taken whole. BLAS has one running sum for each element of a small
// result, but goes through a large one in blocks of a few hundred terms.
constexpr int64_t longest_whole_product(int64_t m, int64_t n) {
  return m <= 4096 / n ? 4096 : 32768;
}

// As gemm, where m and n are not zero.
template <typename T>
void gemm_by_halves(int64_t m, int64_t n, int64_t k, T alpha, Matrix<T> a, Matrix<T> b, T beta,
                    T* c, int64_t c_row_stride) {
  if (k <= longest_whole_product(m, n) / 8)
    return gemm(m, n, k, alpha, a, b, beta, c, c_row_stride);
  const int64_t half = k / 2;
  gemm_by_halves(m, n, half, alpha, a, b, beta, c, c_row_stride);
  a.data += half * (a.transposed ? a.row_stride : 1);
  b.data += half * (b.transposed ? 1 : b.row_stride);
  Tensor rest = Tensor::empty({m, n}, dtype_of<T>);
  T* terms = rest.data<T>();
  gemm_by_halves<T>(m, n, k - half, alpha, a, b, 0, terms, n);
  for (int64_t row = 0; row < m; ++row) {
    for (int64_t i = 0; i < n; ++i) c[row * c_row_stride + i] += terms[row * n + i];
  }
}

}  // namespace opwright::detail
