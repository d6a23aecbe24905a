// A block of b stays in the second cache, cut into panels of a tile's width. A tile's rows of a
// stay in the first cache while they meet each panel, and its sums stay in registers.
#include "cpu/packed_gemm.h"

#if defined(__x86_64__)

#include <immintrin.h>

#include <algorithm>
#include <cstring>
#include <memory>

#include "core/allocator.h"
#include "cpu/transpose.h"

namespace opwright::detail {
namespace {

constexpr int64_t kLanes = 16;
constexpr int64_t kTileRows = 8;
constexpr int64_t kPanelWidth = 3 * kLanes;
constexpr int64_t kMostDepth = 256;
constexpr int64_t kBlockSize = 12 * kPanelWidth * kMostDepth;
// A transposed a is rearranged this many rows at a time, so that whole cache lines are used.
constexpr int64_t kBandRows = 8 * kTileRows;

struct Scratch {
  float panels[kBlockSize];
  float band[kBandRows * kMostDepth];

  static void* operator new(size_t bytes) { return allocate_buffer(bytes); }
  static void operator delete(void* scratch, size_t bytes) { free_buffer(scratch, bytes); }
};

__mmask16 first_lanes(int64_t count) { return (1u << std::min(count, kLanes)) - 1; }

int64_t parts_in(int64_t size, int64_t part) { return (size + part - 1) / part; }

// The length of the fewest equal parts that are no longer than `most`.
int64_t even_part(int64_t size, int64_t most) { return parts_in(size, parts_in(size, most)); }

Matrix<float> starting_at(Matrix<float> x, int64_t row, int64_t column) {
  x.data += x.transposed ? column * x.row_stride + row : row * x.row_stride + column;
  return x;
}

// Each panel is row-major, and padded with zeros to a whole number of vectors.
[[gnu::target("avx512f")]] void pack_panels(Matrix<float> b, int64_t depth, int64_t columns,
                                            float* panels) {
  // Few rows of b's memory are read at once, so that the CPU sees them as streams.
  const int64_t rows_at_once = b.transposed ? depth : 8;
  for (int64_t top = 0; top < depth; top += rows_at_once) {
    const int64_t rows = std::min(rows_at_once, depth - top);
    for (int64_t left = 0; left < columns; left += kPanelWidth) {
      const int64_t width = std::min(kPanelWidth, columns - left);
      const int64_t padded = parts_in(width, kLanes) * kLanes;
      float* panel = panels + left * depth + top * padded;
      if (b.transposed && padded > width) std::fill_n(panel, rows * padded, 0);
      for (int64_t j = 0; j < width; j += kLanes) {
        const float* from = starting_at(b, top, left + j).data;
        if (b.transposed) {
          transpose_tile<float>(reinterpret_cast<const char*>(from), b.row_stride,
                                reinterpret_cast<char*>(panel + j), padded, rows,
                                std::min(kLanes, width - j));
          continue;
        }
        const __mmask16 mask = first_lanes(width - j);
        for (int64_t i = 0; i < rows; ++i) {
          _mm512_storeu_ps(panel + i * padded + j,
                           _mm512_maskz_loadu_ps(mask, from + i * b.row_stride));
        }
      }
    }
  }
}

// Gives each tile's rows of a transposed a a stretch of their own, still transposed.
[[gnu::target("avx512f")]] void pack_band(Matrix<float> a, int64_t rows, int64_t depth,
                                          float* band) {
  const int64_t whole = rows / kTileRows * kTileRows;
  for (int64_t i = 0; i < depth; ++i) {
    // The CPU does not foresee a stride that crosses pages.
    const float* ahead = a.data + std::min(i + 12, depth - 1) * a.row_stride;
    for (int64_t row = 0; row < rows; row += kLanes) __builtin_prefetch(ahead + row, 0, 2);
    __builtin_prefetch(ahead + rows - 1, 0, 2);

    const float* from = a.data + i * a.row_stride;
    float* to = band + i * kTileRows;
    for (int64_t row = 0; row < whole; row += kTileRows) {
      std::memcpy(to + row * depth, from + row, kTileRows * sizeof(float));
    }
    if (whole < rows) {
      const __mmask16 mask = first_lanes(rows - whole);
      _mm512_mask_storeu_ps(to + whole * depth, mask, _mm512_maskz_loadu_ps(mask, from + whole));
    }
  }
}

// c = alpha * a @ panels + beta * c, for at most kTileRows rows.
struct Strip {
  int64_t rows, columns, depth;
  float alpha;
  Matrix<float> a;
  const float* panels;
  float beta;
  float* c;
  int64_t c_row_stride;
};

template <int kVectors>
[[gnu::target("avx512f"), gnu::noinline]] void multiply_first_panel(const Strip strip) {
  const int64_t down = strip.a.transposed ? 1 : strip.a.row_stride;
  const int64_t along = strip.a.transposed ? strip.a.row_stride : 1;
  const float* left[kTileRows];
  __m512 sums[kTileRows][kVectors];
#pragma GCC unroll 8
  for (int64_t r = 0; r < kTileRows; ++r) {
    // Rows past the end repeat the last, and are not stored.
    const int64_t row = std::min(r, strip.rows - 1);
    left[r] = strip.a.data + row * down;
#pragma GCC unroll 3
    for (int v = 0; v < kVectors; ++v) {
      sums[r][v] = _mm512_setzero_ps();
      __builtin_prefetch(strip.c + row * strip.c_row_stride + v * kLanes, 1, 2);
    }
  }
#pragma GCC unroll 2
  for (int64_t i = 0; i < strip.depth; ++i) {
    __m512 right[kVectors];
#pragma GCC unroll 3
    for (int v = 0; v < kVectors; ++v) {
      right[v] = _mm512_loadu_ps(strip.panels + (i * kVectors + v) * kLanes);
    }
#pragma GCC unroll 8
    for (int64_t r = 0; r < kTileRows; ++r) {
      const __m512 factor = _mm512_set1_ps(left[r][i * along]);
#pragma GCC unroll 3
      for (int v = 0; v < kVectors; ++v) sums[r][v] = _mm512_fmadd_ps(factor, right[v], sums[r][v]);
    }
  }
  const __mmask16 last = first_lanes(strip.columns - (kVectors - 1) * kLanes);
#pragma GCC unroll 8
  for (int64_t r = 0; r < kTileRows; ++r) {
    if (r >= strip.rows) break;
#pragma GCC unroll 3
    for (int v = 0; v < kVectors; ++v) {
      float* to = strip.c + r * strip.c_row_stride + v * kLanes;
      const __mmask16 mask = v == kVectors - 1 ? last : first_lanes(kLanes);
      __m512 result = strip.alpha * sums[r][v];
      if (strip.beta != 0) result += strip.beta * _mm512_maskz_loadu_ps(mask, to);
      _mm512_mask_storeu_ps(to, mask, result);
    }
  }
}

void multiply(Strip strip) {
  for (; strip.columns > kPanelWidth; strip.columns -= kPanelWidth) {
    multiply_first_panel<3>(strip);
    strip.panels += kPanelWidth * strip.depth;
    strip.c += kPanelWidth;
  }
  if (strip.columns > 2 * kLanes) return multiply_first_panel<3>(strip);
  if (strip.columns > kLanes) return multiply_first_panel<2>(strip);
  multiply_first_panel<1>(strip);
}

}  // namespace

void packed_gemm(int64_t m, int64_t n, int64_t k, float alpha, Matrix<float> a, Matrix<float> b,
                 float beta, float* c, int64_t c_row_stride) {
  const int64_t block_depth = even_part(k, kMostDepth);
  const int64_t most_panels = kBlockSize / (block_depth * kPanelWidth);
  const int64_t block_width = even_part(parts_in(n, kPanelWidth), most_panels) * kPanelWidth;
  const std::unique_ptr<Scratch> scratch(new Scratch);

  for (int64_t left = 0; left < n; left += block_width) {
    const int64_t columns = std::min(block_width, n - left);
    for (int64_t start = 0; start < k; start += block_depth) {
      const int64_t depth = std::min(block_depth, k - start);
      pack_panels(starting_at(b, start, left), depth, columns, scratch->panels);
      for (int64_t row = 0; row < m; row += kTileRows) {
        Matrix<float> rows = starting_at(a, row, start);
        if (a.transposed) {
          const int64_t in_band = row % kBandRows;
          if (in_band == 0) pack_band(rows, std::min(kBandRows, m - row), depth, scratch->band);
          rows = {scratch->band + in_band * depth, kTileRows, true};
        }
        multiply({std::min(kTileRows, m - row), columns, depth, alpha, rows, scratch->panels,
                  start == 0 ? beta : 1, c + row * c_row_stride + left, c_row_stride});
      }
    }
  }
}

}  // namespace opwright::detail

#endif
