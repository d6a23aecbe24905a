// The steps that softmax and its relatives share.
#pragma once

#include <algorithm>

#include "opwright/math.h"
#include "support/rows.h"

namespace opwright::support {

// Ignores NaN, which reaches the result through the sum instead.
template <typename T>
[[gnu::always_inline]] inline T largest_of(const T* values, int64_t count) {
  return fold<T>(
      0, count, -__builtin_inf(), [=](int64_t i) { return values[i]; },
      [](T largest, T value) { return value > largest ? value : largest; });
}

// Writes a row's exp(x - shift) and returns their sum, while the next row arrives from memory.
template <typename T>
[[gnu::always_inline]] inline double shifted_exponentials(const T* x, T shift, int64_t length,
                                                          T* out) {
  const auto ahead = [=](int64_t first, int64_t count) {
    prefetch(x, length + first, count);
    prefetch(out, length + first, count);
  };
  sweep(length, ahead, [=](int64_t i) { out[i] = math::exp(x[i] - shift); });
  return sum_of<T>(length, [=](int64_t i) { return out[i]; });
}

// Writes each row's softmax, then calls done(row, largest, sum), where `sum` is that of
// exp(x - largest). Short rows are taken together, so that exp runs on whole vectors.
template <typename T, typename Done>
void softmax_rows(const Rows<T>& x, T* out, const Done& done) {
  constexpr int64_t kBatch = 64;
  constexpr int64_t kLongRow = 256;
  const int64_t length = x.length;
  const int64_t batch = std::clamp<int64_t>(1024 / std::max<int64_t>(length, 1), 1, kBatch);
  parallel_for(x.count, grain_for(2 * length), [&](int64_t begin, int64_t end) {
    for (int64_t first = begin; first < end; first += batch) {
      const int64_t rows = std::min(batch, end - first);
      const T* from = x.data + first * length;
      T* to = out + first * length;
      T largest[kBatch];
      double sums[kBatch];
      vectorized([=, largest = +largest, sums = +sums] {
        for (int64_t row = 0; row < rows; ++row) {
          largest[row] = largest_of(from + row * length, length);
        }
        if (length >= kLongRow) {
          for (int64_t row = 0, at = 0; row < rows; ++row, at += length) {
            sums[row] = shifted_exponentials(from + at, largest[row], length, to + at);
          }
        } else {
          for (int64_t row = 0, at = 0; row < rows; ++row, at += length) {
            const T shift = largest[row];
            OPWRIGHT_INDEPENDENT
            for (int64_t i = at; i < at + length; ++i) to[i] = from[i] - shift;
          }
          for (int64_t i = 0; i < rows * length; ++i) to[i] = math::exp(to[i]);
          for (int64_t row = 0, at = 0; row < rows; ++row, at += length) {
            sums[row] = sum_of<T>(length, [=](int64_t i) { return to[at + i]; });
          }
        }
        for (int64_t row = 0, at = 0; row < rows; ++row, at += length) {
          const T factor = 1 / static_cast<T>(sums[row]);
          for (int64_t i = at; i < at + length; ++i) to[i] *= factor;
        }
      });
      for (int64_t row = 0; row < rows; ++row) done(first + row, largest[row], sums[row]);
    }
  });
}

}  // namespace opwright::support
