// Small matrix products in AVX2, straight from the operands. OpenBLAS has such loops for AVX-512
// alone. Otherwise it takes a lock and rearranges both operands, which small products do not repay.
#pragma once

#include <algorithm>
#include <cstring>

#include "opwright/gemm.h"

namespace opwright::detail {

// The longest inner axis: a panel of b this deep is on the stack, and stays in the first cache.
constexpr int64_t kSmallGemmDepth = 128;

template <typename T>
struct SmallGemm {
  typedef T Vector __attribute__((vector_size(32)));
  static constexpr int kLanes = sizeof(Vector) / sizeof(T);

  int64_t m, n, k;
  T alpha;
  Matrix<T> a, b;
  T beta;
  T* c;
  int64_t c_row_stride;

  bool suits() const {
    // OpenBLAS has its own routines for a vector, and ignores the operands when alpha is zero.
    if (std::min(m, n) < 4 || std::max({m, n, k}) > kSmallGemmDepth || alpha == 0) return false;
    // It is also quicker at transposing b, which matters if few rows use it.
    return !(b.transposed && m < 16);
  }

  void operator()() const {
    int64_t column = 0;
    for (; n - column > kLanes; column += 2 * kLanes) multiply_panel<2>(column);
    if (column < n) multiply_panel<1>(column);
  }

  template <int kVectors>
  void multiply_panel(int64_t column) const {
    constexpr int kWidth = kVectors * kLanes;
    // As many sums as the registers hold.
    constexpr int kRows = 8 / kVectors;
    const int64_t width = std::min<int64_t>(kWidth, n - column);
    alignas(64) T copy[kSmallGemmDepth * kWidth];
    Matrix<T> panel{copy, kWidth};
    if (width < kWidth) std::fill_n(copy, k * kWidth, 0);
    if (b.transposed) {
      for (int64_t j = 0; j < width; ++j) {
        const T* from = b.data + (column + j) * b.row_stride;
        for (int64_t i = 0; i < k; ++i) copy[i * kWidth + j] = from[i];
      }
    } else if (width < kWidth) {
      for (int64_t i = 0; i < k; ++i) {
        std::copy_n(b.data + i * b.row_stride + column, width, copy + i * kWidth);
      }
    } else {
      panel = {b.data + column, b.row_stride};
    }
    int64_t row = 0;
    for (; row + kRows <= m; row += kRows) multiply_tile<kRows, kVectors>(row, column, panel);
    for (; row + 2 <= m; row += 2) multiply_tile<2, kVectors>(row, column, panel);
    if (row < m) multiply_tile<1, kVectors>(row, column, panel);
  }

  template <int kRows, int kVectors>
  void multiply_tile(int64_t row, int64_t column, Matrix<T> panel) const {
    const int64_t down = a.transposed ? 1 : a.row_stride;
    const int64_t along = a.transposed ? a.row_stride : 1;
    Vector sums[kRows][kVectors] = {};
    for (int64_t i = 0; i < k; ++i) {
#pragma GCC unroll 2
      for (int v = 0; v < kVectors; ++v) {
        Vector right;
        std::memcpy(&right, panel.data + i * panel.row_stride + v * kLanes, sizeof(right));
#pragma GCC unroll 8
        for (int r = 0; r < kRows; ++r) sums[r][v] += a.data[(row + r) * down + i * along] * right;
      }
    }
#pragma GCC unroll 8
    for (int r = 0; r < kRows; ++r) {
#pragma GCC unroll 2
      for (int v = 0; v < kVectors; ++v) {
        const int64_t first = column + v * kLanes;
        store(alpha * sums[r][v], n - first, c + (row + r) * c_row_stride + first);
      }
    }
  }

  void store(const Vector& product, int64_t room, T* to) const {
    Vector result = product;
    if (room >= kLanes) {
      if (beta != 0) {
        Vector old;
        std::memcpy(&old, to, sizeof(old));
        result += beta * old;
      }
      std::memcpy(to, &result, sizeof(result));
    } else {
      T lanes[kLanes];
      std::memcpy(lanes, &result, sizeof(result));
      for (int64_t j = 0; j < room; ++j) to[j] = beta == 0 ? lanes[j] : lanes[j] + beta * to[j];
    }
  }
};

}  // namespace opwright::detail
