// BLAS adds along the inner axis in float, with an error that grows with its length. So a long
// product is the sum of its two halves, and the error grows with the logarithm.
#pragma once

#include "cpu/gemm_parts.h"

namespace opwright::detail {

// The longest inner axis that is taken whole, by a routine that adds in blocks of a few hundred
// terms, and by one that has a single running sum for each element.
constexpr int64_t kLongestInBlocks = 32768;
constexpr int64_t kLongestRunning = 4096;

// Calls multiply(part) on parts of at most `longest` terms.
template <typename T, typename Multiply>
void gemm_by_halves(const Product<T>& whole, int64_t longest, const Multiply& multiply) {
  if (whole.k <= longest) return multiply(whole);
  const int64_t half = whole.k / 32 * 16;
  gemm_by_halves(whole.terms(0, half), longest, multiply);
  const Scratch<Widened<T>> sums(whole.m * whole.n);
  Product<T> rest = whole.terms(half, whole.k - half);
  rest.beta = 0;
  rest.c = sums.data;
  rest.c_row_stride = whole.n;
  gemm_by_halves(rest, longest, multiply);
  for (int64_t row = 0; row < whole.m; ++row) {
    Widened<T>* to = whole.c + row * whole.c_row_stride;
    for (int64_t i = 0; i < whole.n; ++i) to[i] += sums.data[row * whole.n + i];
  }
}

}  // namespace opwright::detail
