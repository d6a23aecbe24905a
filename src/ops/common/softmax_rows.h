// The steps that softmax and its relatives share.
#pragma once

#include "ops/common/op.h"
#include "ops/common/rows.h"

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

// The sum of a row's probabilities, apart from one that is above a half.
template <typename T>
[[gnu::noinline]] double share_of_the_rest(const T* softmax, int64_t length) {
  return vectorized([=] {
    return sum_of<T>(length, [=](int64_t i) { return softmax[i] > T(0.5) ? 0 : softmax[i]; });
  });
}

// The logarithm of a row's `sum`, as softmax_rows gives it. Near one, the sum has lost the digits
// of the small terms, so they are taken from the row's softmax.
template <typename T>
[[gnu::always_inline]] inline T log_of_sum(double sum, const T* softmax, int64_t length) {
  return sum < 1.0625 ? std::log1p(share_of_the_rest(softmax, length) * sum)
                      : math::log(static_cast<T>(sum));
}

// Saved probabilities have been rounded, perhaps to 16 bits, so their gradients divide by their
// sum. Otherwise a probability that has become one would get no gradient.
template <typename T>
[[gnu::always_inline]] inline T divisor_for(T probabilities_sum) {
  return probabilities_sum == 0 ? 1 : probabilities_sum;
}

// Writes each row's softmax, then calls done(row, largest, sum), where `sum` is that of
// exp(x - largest). Short rows are taken together, so that exp runs on whole vectors. `out` may be
// `x`.
template <typename T, typename Done>
void softmax_rows(const T* x, int64_t count, int64_t length, T* out, const Done& done) {
  constexpr int64_t kBatch = 64;
  constexpr int64_t kLongRow = 256;
  const int64_t batch = std::clamp<int64_t>(1024 / std::max<int64_t>(length, 1), 1, kBatch);
  parallel_for(count, grain_for(2 * length), [&](int64_t begin, int64_t end) {
    for (int64_t first = begin; first < end; first += batch) {
      const int64_t rows = std::min(batch, end - first);
      const T* from = x + first * length;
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

inline Tensor sum_along(const Tensor& x, int axis) {
  return ops::sum(x, {axis}, DType::undefined, true);
}

// Saved probabilities have been rounded, perhaps to 16 bits, so they need not sum to one.
inline Tensor divisor_for(const Tensor& probabilities, int axis) {
  const Tensor total = sum_along(probabilities, axis);
  return ops::where(total == 0, constant(1, total), total);
}

}  // namespace opwright::support
