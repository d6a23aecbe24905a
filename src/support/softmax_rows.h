// The steps that softmax and its relatives share.
#pragma once

#include <algorithm>

#include "opwright/math.h"
#include "support/rows.h"

namespace opwright::support {

// Ignores NaN, which reaches the result through the sum instead.
template <typename T>
[[gnu::always_inline]] inline T largest_of(const T* values, int64_t count) {
  constexpr int64_t kLanes = 16;
  T largest = -__builtin_inf();
  int64_t i = 0;
  if (count >= 2 * kLanes) {
    T lanes[kLanes];
    std::fill_n(lanes, kLanes, largest);
    for (; i + kLanes <= count; i += kLanes) {
#pragma omp simd
      for (int64_t k = 0; k < kLanes; ++k)
        lanes[k] = values[i + k] > lanes[k] ? values[i + k] : lanes[k];
    }
    for (const T lane : lanes) largest = lane > largest ? lane : largest;
  }
  for (; i < count; ++i) largest = values[i] > largest ? values[i] : largest;
  return largest;
}

// Writes each row's softmax, then calls done(row, largest, sum), where `sum` is that of
// exp(x - largest). Short rows are taken together, so that exp runs on whole vectors.
template <typename T, typename Done>
void softmax_rows(const Rows<T>& x, T* out, const Done& done) {
  constexpr int64_t kBatch = 64;
  const int64_t length = x.length;
  const int64_t batch = std::clamp<int64_t>(2048 / std::max<int64_t>(length, 1), 1, kBatch);
  parallel_for(x.count, grain_for(2 * length), [&](int64_t begin, int64_t end) {
    for (int64_t first = begin; first < end; first += batch) {
      const int64_t rows = std::min(batch, end - first);
      const T* from = x.data + first * length;
      T* to = out + first * length;
      T largest[kBatch];
      double sums[kBatch];
      vectorized([=, largest = +largest, sums = +sums] {
        for (int64_t row = 0; row < rows; ++row) {
          const T shift = largest[row] = largest_of(from + row * length, length);
          OPWRIGHT_INDEPENDENT
          for (int64_t i = row * length; i < (row + 1) * length; ++i) to[i] = from[i] - shift;
        }
        for (int64_t i = 0; i < rows * length; ++i) to[i] = math::exp(to[i]);
        for (int64_t row = 0; row < rows; ++row) {
          T* values = to + row * length;
          sums[row] = sum_of<T>(length, [=](int64_t i) { return values[i]; });
          const T factor = 1 / static_cast<T>(sums[row]);
          for (int64_t i = 0; i < length; ++i) values[i] *= factor;
        }
      });
      for (int64_t row = 0; row < rows; ++row) done(first + row, largest[row], sums[row]);
    }
  });
}

}  // namespace opwright::support
