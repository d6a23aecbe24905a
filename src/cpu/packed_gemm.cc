// A block of b stays in the second cache, cut into panels of a tile's width. A tile's rows of a
// stay in the first cache while they meet each panel, and its sums stay in registers.
#include "cpu/packed_gemm.h"

#if defined(__x86_64__)

#if !defined(__clang__)
// GCC 12 warns of its own intrinsics.
#pragma GCC diagnostic ignored "-Wmaybe-uninitialized"
#pragma GCC diagnostic ignored "-Wuninitialized"
#endif

#include "cpu/bfloat16_instructions.h"
#include "cpu/gemm_panels.h"

namespace opwright::detail {
namespace {

using namespace panels;

// In words.
constexpr int64_t kMostDepth = 384;
constexpr int64_t kBlockSize = 8 * kPanelWidth * kMostDepth;
constexpr int64_t kMostPanels = 32;
constexpr int64_t kBandRows = 16 * kTileRows;

// How a word of a meets a vector of words of b.
enum class Step { floats, pairs, pairs_as_floats };

// add_pairs flushes subnormals, both those that it is given and those that it makes. It makes
// none if the last bit of every product is worth at least the smallest normal number.
bool pairs_are_exact(int a_exponent, int b_exponent) {
  constexpr int kBias = 127, kFractionBits = 7;
  return std::min(a_exponent, b_exponent) > 0 &&
         a_exponent + b_exponent - 2 * (kBias + kFractionBits) >= 1 - kBias;
}

// c = alpha * a @ panel + beta * c, for at most kTileRows rows and kPanelWidth columns.
struct Tile {
  int64_t rows, columns, words;
  float alpha;
  Matrix<float> a;
  const float* panel;
  float beta;
  float* c;
  int64_t c_row_stride;
};

template <Step kStep>
[[OPWRIGHT_FOR_AVX512, gnu::always_inline]] inline __m512 operand(__m512 words, int pass) {
  if constexpr (kStep != Step::pairs_as_floats) return words;
  const __m512i moved = _mm512_sllv_epi32(_mm512_castps_si512(words), _mm512_set1_epi32(16 * pass));
  return _mm512_castsi512_ps(_mm512_and_si512(moved, _mm512_set1_epi32(-65536)));
}

template <Step kStep, int kVectors>
[[OPWRIGHT_FOR_AVX512, gnu::noinline]] void multiply_vectors(const Tile& tile) {
  const int64_t down = tile.a.transposed ? 1 : tile.a.row_stride;
  const int64_t along = tile.a.transposed ? tile.a.row_stride : 1;
  const float* left[kTileRows];
  __m512 sums[kTileRows][kVectors];
#pragma GCC unroll 8
  for (int64_t r = 0; r < kTileRows; ++r) {
    // Rows past the end repeat the last, and are not stored.
    const int64_t row = std::min(r, tile.rows - 1);
    left[r] = tile.a.data + row * down;
#pragma GCC unroll 3
    for (int v = 0; v < kVectors; ++v) {
      sums[r][v] = _mm512_setzero_ps();
      __builtin_prefetch(tile.c + row * tile.c_row_stride + v * kLanes, 1, 2);
    }
  }
  for (int pass = 0; pass < (kStep == Step::pairs_as_floats ? 2 : 1); ++pass) {
    const float* panel = tile.panel;
#pragma GCC unroll 2
    for (int64_t i = 0; i < tile.words; ++i, panel += kVectors * kLanes) {
      __m512 right[kVectors];
#pragma GCC unroll 3
      for (int v = 0; v < kVectors; ++v) {
        right[v] = operand<kStep>(_mm512_loadu_ps(panel + v * kLanes), pass);
      }
#pragma GCC unroll 8
      for (int64_t r = 0; r < kTileRows; ++r) {
        const __m512 factor = operand<kStep>(_mm512_set1_ps(left[r][i * along]), pass);
#pragma GCC unroll 3
        for (int v = 0; v < kVectors; ++v) {
          __m512& sum = sums[r][v];
          sum = kStep == Step::pairs ? add_pairs(factor, right[v], sum)
                                     : _mm512_fmadd_ps(factor, right[v], sum);
        }
      }
    }
  }
  const __mmask16 last = first_of(tile.columns - (kVectors - 1) * kLanes, kLanes);
  const float alpha = tile.alpha, beta = tile.beta;
  const int64_t rows = tile.rows, stride = tile.c_row_stride;
  float* const c = tile.c;
  // A whole tile that only stores, or only adds, is the usual one.
  if (rows == kTileRows && last == 0xffff && alpha == 1 && (beta == 0 || beta == 1)) {
#pragma GCC unroll 8
    for (int64_t r = 0; r < kTileRows; ++r) {
#pragma GCC unroll 3
      for (int v = 0; v < kVectors; ++v) {
        float* to = c + r * stride + v * kLanes;
        _mm512_storeu_ps(to, beta == 0 ? sums[r][v] : sums[r][v] + _mm512_loadu_ps(to));
      }
    }
    return;
  }
#pragma GCC unroll 8
  for (int64_t r = 0; r < kTileRows; ++r) {
    if (r >= rows) break;
#pragma GCC unroll 3
    for (int v = 0; v < kVectors; ++v) {
      float* to = c + r * stride + v * kLanes;
      const __mmask16 mask = v == kVectors - 1 ? last : 0xffff;
      __m512 result = alpha * sums[r][v];
      if (beta != 0) result += beta * _mm512_maskz_loadu_ps(mask, to);
      _mm512_mask_storeu_ps(to, mask, result);
    }
  }
}

template <Step kStep>
void multiply(const Tile& tile) {
  if (tile.columns > 2 * kLanes) return multiply_vectors<kStep, 3>(tile);
  if (tile.columns > kLanes) return multiply_vectors<kStep, 2>(tile);
  multiply_vectors<kStep, 1>(tile);
}

// The words of a, for the tile that starts at `row`. Tiles must be asked for in order.
template <typename Format, typename T>
Matrix<float> rows_for_tile(const Product<T>& p, int64_t row, float* band) {
  const int64_t words = parts_in(p.k, Format::kPerWord);
  const Matrix<T> a = p.a.from(row, 0);
  if (a.transposed) {
    // Many rows are rearranged at a time, so that whole cache lines are used.
    const int64_t in_band = row % kBandRows;
    if (in_band == 0) pack_band<Format>(a, std::min(kBandRows, p.m - row), p.k, band);
    return {band + in_band * band_stride(words), kTileRows, true};
  }
  if constexpr (std::is_same_v<T, float>) return a;
  pack_rows<Format>(a, std::min(kTileRows, p.m - row), p.k, band);
  return {band, words};
}

// For a b that fits `panels`.
template <typename Format, typename T>
void multiply_block(const Product<T>& p, float* panels, float* band) {
  constexpr bool kHasPairs = Format::kPerWord == 2;
  const int64_t words = parts_in(p.k, Format::kPerWord);
  pack_panels<Format>(p.b, p.k, p.n, panels);
  [[maybe_unused]] int exponents[kMostPanels];
  for (int64_t left = 0; kHasPairs && left < p.n; left += kPanelWidth) {
    exponents[left / kPanelWidth] =
        lowest_exponent(panels + left * words, panel_width(p.n, left) * words);
  }
  for (int64_t row = 0; row < p.m; row += kTileRows) {
    const int64_t rows = std::min(kTileRows, p.m - row);
    const Matrix<float> a = rows_for_tile<Format>(p, row, band);
    [[maybe_unused]] const int exponent =
        kHasPairs ? lowest_exponent(a.data, (a.transposed ? kTileRows : rows) * words) : 0;
    for (int64_t left = 0, panel = 0; left < p.n; left += kPanelWidth, ++panel) {
      const Tile tile{rows,
                      p.n - left,
                      words,
                      p.alpha,
                      a,
                      panels + left * words,
                      p.beta,
                      p.c + row * p.c_row_stride + left,
                      p.c_row_stride};
      // Beside each panel, one of the next tile's rows of a arrives.
      const int64_t next = row + kTileRows + panel;
      if (!p.a.transposed && panel < kTileRows && next < p.m) {
        const T* ahead = p.a.from(next, 0).data;
        for (int64_t i = 0; i < p.k; i += 64 / sizeof(T)) prefetch_at(ahead, i);
      }
      if constexpr (!kHasPairs) {
        multiply<Step::floats>(tile);
      } else if (pairs_are_exact(exponent, exponents[panel])) {
        multiply<Step::pairs>(tile);
      } else {
        multiply<Step::pairs_as_floats>(tile);
      }
    }
  }
}

template <typename Format, typename T>
void multiply_blocks(const Product<T>& whole) {
  const int64_t most_depth = kMostDepth * Format::kPerWord;
  const int64_t depth = parts_in(whole.k, parts_in(whole.k, most_depth) * 32) * 32;
  const int64_t panels_that_fit = kBlockSize * Format::kPerWord / (depth * kPanelWidth);
  const int64_t width = std::min(kMostPanels, panels_that_fit) * kPanelWidth;
  const Scratch<float> scratch(kBlockSize + kBandRows * band_stride(kMostDepth));
  for_each_part(whole.n, width, kPanelWidth, [&](int64_t column, int64_t columns) {
    const Product<T> block = whole.part(0, column, whole.m, columns);
    for_each_part(whole.k, depth, 32, [&](int64_t first, int64_t count) {
      multiply_block<Format>(block.terms(first, count), scratch.data, scratch.data + kBlockSize);
    });
  });
}

}  // namespace

template <typename T>
void packed_gemm(const Product<T>& product) {
  if constexpr (std::is_same_v<T, bfloat16>) {
    if (has_bfloat16_instructions()) return multiply_blocks<Pairs>(product);
  }
  multiply_blocks<Singles<T>>(product);
}

template void packed_gemm(const Product<float16>&);
template void packed_gemm(const Product<bfloat16>&);
template void packed_gemm(const Product<float>&);

}  // namespace opwright::detail

#endif
