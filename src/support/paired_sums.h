// Two sums in one pass over a row, for use inside vectorized().
#pragma once

#include <algorithm>
#include <cstdint>

namespace opwright::support {

template <typename T>
struct Paired {
  T first;
  T second;
};

// Adds up the Paired<T> term(i) for i in [0, count). Short runs add up in T and runs add up in
// double, so the error does not grow with the length.
template <typename T, typename Term>
[[gnu::always_inline]] inline Paired<double> paired_sums(int64_t count, const Term& term) {
  constexpr int64_t kLanes = 16;
  constexpr int64_t kRun = 64 * kLanes;
  Paired<double> total{0, 0};
  const int64_t whole = count / kLanes * kLanes;
  for (int64_t start = 0; start < whole; start += kRun) {
    T first[kLanes] = {};
    T second[kLanes] = {};
    for (int64_t i = start; i < std::min(whole, start + kRun); i += kLanes) {
#pragma omp simd
      for (int64_t k = 0; k < kLanes; ++k) {
        const Paired<T> each = term(i + k);
        first[k] += each.first;
        second[k] += each.second;
      }
    }
#pragma GCC unroll 4
    for (int64_t width = kLanes / 2; width > 0; width /= 2) {
      for (int64_t k = 0; k < width; ++k) first[k] += first[k + width];
      for (int64_t k = 0; k < width; ++k) second[k] += second[k + width];
    }
    total.first += first[0];
    total.second += second[0];
  }
  for (int64_t i = whole; i < count; ++i) {
    const Paired<T> each = term(i);
    total.first += each.first;
    total.second += each.second;
  }
  return total;
}

// The mean and the biased variance of `count` numbers, from the sums of their distances from
// `center` and of the squares. It is accurate if `center` is near the mean.
inline Paired<double> moments_about(double center, Paired<double> sums, int64_t count) {
  const double share = 1.0 / std::max<int64_t>(count, 1);
  const double offset = sums.first * share;
  const double variance = sums.second * share - offset * offset;
  return {center + offset, variance < 0 ? 0 : variance};
}

}  // namespace opwright::support
