// Rearranging the operands of packed_gemm. A panel holds 32-bit words: each is an element as a
// float, or a pair of bfloat16 that are neighbours along the inner axis.
#pragma once

#include "cpu/gemm_parts.h"
#include "cpu/widened_lanes.h"

namespace opwright::detail::panels {

constexpr int64_t kLanes = 16;
constexpr int64_t kTileRows = 8;
constexpr int64_t kPanelWidth = 3 * kLanes;

constexpr uint32_t first_of(int64_t count, int64_t lanes) {
  return (uint64_t{1} << std::min(count, lanes)) - 1;
}

// A format makes 16 words of a matrix, with zeros past the `count` elements that are left. `along`
// reads where the inner axis is contiguous. `across` reads where it has a stride, and `depth` more.
template <typename T>
struct Singles {
  using Element = T;
  static constexpr int64_t kPerWord = 1;

  [[OPWRIGHT_FOR_AVX512]] static __m512 along(const T* from, int64_t count) {
    const __mmask16 mask = first_of(count, kLanes);
    if constexpr (std::is_same_v<T, float>) {
      return _mm512_maskz_loadu_ps(mask, from);
    } else if constexpr (std::is_same_v<T, float16>) {
      return _mm512_cvtph_ps(_mm256_maskz_loadu_epi16(mask, from));
    } else {
      const __m512i bits = _mm512_cvtepu16_epi32(_mm256_maskz_loadu_epi16(mask, from));
      return _mm512_castsi512_ps(_mm512_slli_epi32(bits, 16));
    }
  }

  [[OPWRIGHT_FOR_AVX512]] static __m512 across(const T* from, int64_t count, int64_t, int64_t) {
    return along(from, count);
  }
};

struct Pairs {
  using Element = bfloat16;
  static constexpr int64_t kPerWord = 2;

  [[OPWRIGHT_FOR_AVX512]] static __m512 along(const bfloat16* from, int64_t count) {
    return _mm512_castsi512_ps(_mm512_maskz_loadu_epi16(first_of(count, 2 * kLanes), from));
  }

  [[OPWRIGHT_FOR_AVX512]] static __m512 across(const bfloat16* from, int64_t count, int64_t stride,
                                               int64_t depth) {
    const __m256i first = _mm256_maskz_loadu_epi16(first_of(count, kLanes), from);
    const __m512 low = _mm512_castsi512_ps(_mm512_cvtepu16_epi32(first));
    return depth > 1 ? _mm512_or_ps(low, Singles<bfloat16>::along(from + stride, count)) : low;
  }
};

// An address past the data does no harm.
template <typename T>
[[gnu::always_inline]] inline void prefetch_at(const T* data, int64_t offset) {
  const uintptr_t address = reinterpret_cast<uintptr_t>(data) + offset * sizeof(T);
  __builtin_prefetch(reinterpret_cast<const void*>(address), 0, 2);
}

[[OPWRIGHT_FOR_AVX512, gnu::always_inline]] inline void transpose(__m512 (&x)[kLanes]) {
  __m512 y[kLanes];
#pragma GCC unroll 8
  for (int i = 0; i < kLanes; i += 2) {
    y[i] = _mm512_unpacklo_ps(x[i], x[i + 1]);
    y[i + 1] = _mm512_unpackhi_ps(x[i], x[i + 1]);
  }
#pragma GCC unroll 8
  for (int i = 0; i < kLanes / 2; ++i) {
    const int from = i / 2 * 4 + i % 2;
    x[2 * i] = _mm512_shuffle_ps(y[from], y[from + 2], 0x44);
    x[2 * i + 1] = _mm512_shuffle_ps(y[from], y[from + 2], 0xee);
  }
#pragma GCC unroll 8
  for (int i = 0; i < kLanes / 2; ++i) {
    const int at = i / 4 * 8 + i % 4;
    y[at] = _mm512_shuffle_f32x4(x[at], x[at + 4], 0x88);
    y[at + 4] = _mm512_shuffle_f32x4(x[at], x[at + 4], 0xdd);
  }
#pragma GCC unroll 8
  for (int i = 0; i < kLanes / 2; ++i) {
    x[i] = _mm512_shuffle_f32x4(y[i], y[i + 8], 0x88);
    x[i + 8] = _mm512_shuffle_f32x4(y[i], y[i + 8], 0xdd);
  }
}

// The width of the panel that starts at column `left`, padded to a whole number of vectors.
constexpr int64_t panel_width(int64_t columns, int64_t left) {
  return std::min(kPanelWidth, parts_in(columns - left, kLanes) * kLanes);
}

// Cuts b into row-major panels.
template <typename Format>
[[OPWRIGHT_FOR_AVX512]] void pack_panels(Matrix<typename Format::Element> b, int64_t depth,
                                         int64_t columns, float* panels) {
  constexpr int64_t kPer = Format::kPerWord;
  const int64_t words = parts_in(depth, kPer);
  const int64_t stride = b.row_stride;
  // Few rows of b's memory are read at once, so that the CPU sees them as streams.
  const int64_t words_at_once = b.transposed ? words : 8 / kPer;
  for (int64_t top = 0; top < words; top += words_at_once) {
    const int64_t bottom = std::min(words, top + words_at_once);
    for (int64_t column = 0; column < columns; column += kLanes) {
      const int64_t left = column / kPanelWidth * kPanelWidth;
      const int64_t width = panel_width(columns, left);
      float* to = panels + left * words + column - left;
      const auto* from = b.from(0, column).data;
      for (int64_t word = top; !b.transposed && word < bottom; ++word) {
        const int64_t i = word * kPer;
        for (int64_t j = 0; j < kPer; ++j) prefetch_at(from, (i + j + 8) * stride);
        _mm512_storeu_ps(to + word * width,
                         Format::across(from + i * stride, columns - column, stride, depth - i));
      }
      for (int64_t word = 0; b.transposed && word < words; word += kLanes) {
        __m512 square[kLanes];
        const int64_t i = word * kPer;
#pragma GCC unroll 16
        for (int j = 0; j < kLanes; ++j) {
          prefetch_at(from, (j + kLanes) * stride + i);
          square[j] = column + j < columns ? Format::along(from + j * stride + i, depth - i)
                                           : _mm512_setzero_ps();
        }
        transpose(square);
#pragma GCC unroll 16
        for (int j = 0; j < kLanes; ++j) {
          if (word + j < words) _mm512_storeu_ps(to + (word + j) * width, square[j]);
        }
      }
    }
  }
}

// The words that a band keeps for each row. The extra ones put its tiles in different cache sets.
constexpr int64_t band_stride(int64_t words) { return words + 2; }

// Gives each tile's rows of a transposed a a stretch of their own, still transposed. It writes an
// even number of tiles.
template <typename Format>
[[OPWRIGHT_FOR_AVX512]] void pack_band(Matrix<typename Format::Element> a, int64_t rows,
                                       int64_t depth, float* band) {
  constexpr int64_t kPer = Format::kPerWord;
  const int64_t words = parts_in(depth, kPer);
  const int64_t stride = a.row_stride;
  for (int64_t word = 0; word < words; ++word) {
    const int64_t i = word * kPer;
    const auto* from = a.data + i * stride;
    // The CPU does not foresee a stride that crosses pages.
    for (int64_t j = 0; j < kPer; ++j) prefetch_at(from, (j + 12) * stride + rows - 1);
    for (int64_t row = 0; row < rows; row += kLanes) {
      for (int64_t j = 0; j < kPer; ++j) prefetch_at(from, (j + 12) * stride + row);
      const __m512 values = Format::across(from + row, rows - row, stride, depth - i);
      float* to = band + row * band_stride(words) + word * kTileRows;
      _mm256_storeu_ps(to, _mm512_castps512_ps256(values));
      _mm256_storeu_ps(to + kTileRows * band_stride(words), _mm512_extractf32x8_ps(values, 1));
    }
  }
}

// Copies rows of an a that is not transposed, with nothing between them.
template <typename Format>
[[OPWRIGHT_FOR_AVX512]] void pack_rows(Matrix<typename Format::Element> a, int64_t rows,
                                       int64_t depth, float* to) {
  constexpr int64_t kPer = Format::kPerWord;
  const int64_t words = parts_in(depth, kPer);
  for (int64_t row = 0; row < rows; ++row) {
    const auto* from = a.data + row * a.row_stride;
    for (int64_t word = 0; word < words; word += kLanes) {
      _mm512_storeu_ps(to + row * words + word,
                       Format::along(from + word * kPer, depth - word * kPer));
    }
  }
}

// Doubling drops the signs of the pairs, and subtracting one puts zero last.
[[OPWRIGHT_FOR_AVX512, gnu::always_inline]] inline __m512i lower(__m512i least, __m512i pairs) {
  const __m512i doubled = _mm512_add_epi16(pairs, pairs);
  return _mm512_min_epu16(least, _mm512_sub_epi16(doubled, _mm512_set1_epi16(1)));
}

// The lowest biased exponent among pairs of bfloat16, leaving out zeros. A subnormal's is 0.
[[OPWRIGHT_FOR_AVX512]] inline int lowest_exponent(const float* pairs, int64_t words) {
  __m512i least = _mm512_set1_epi16(-1);
  int64_t i = 0;
  for (; i + kLanes <= words; i += kLanes) least = lower(least, _mm512_loadu_si512(pairs + i));
  least = lower(least, _mm512_maskz_loadu_epi32(first_of(words - i, kLanes), pairs + i));
  const __m256i half =
      _mm256_min_epu16(_mm512_castsi512_si256(least), _mm512_extracti64x4_epi64(least, 1));
  const __m128i quarter =
      _mm_min_epu16(_mm256_castsi256_si128(half), _mm256_extracti128_si256(half, 1));
  return (_mm_extract_epi16(_mm_minpos_epu16(quarter), 0) + 1) >> 8;
}

}  // namespace opwright::detail::panels
