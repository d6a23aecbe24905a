// Two sums in one pass over a row, for use inside vectorized().
#pragma once

#include <algorithm>
#include <cstdint>

#include "ops/common/lanes.h"

namespace opwright::support {

template <typename T>
struct Paired {
  T first;
  T second;
};

// Adds up the Paired<T> term(i) for i in [0, count). Short runs add up in T and runs add up in
// double, so the error does not grow with the length.
template <typename T, typename Term, typename Ahead = NothingAhead>
[[gnu::always_inline]] inline Paired<double> paired_sums(int64_t count, const Term& term,
                                                         const Ahead& ahead = {}) {
  constexpr int64_t kLanes = kFoldLanes;
  constexpr int64_t kRun = 64 * kLanes;
  const auto add = [](T a, T b) { return a + b; };
  Paired<double> total{0, 0};
  const int64_t whole = count / kLanes * kLanes;
  for (int64_t start = 0; start < whole; start += kRun) {
    // Two vectors for each sum, so that neither waits for the other.
    T first[kLanes] = {}, other_first[kLanes] = {};
    T second[kLanes] = {}, other_second[kLanes] = {};
    const auto take = [&](T* firsts, T* seconds, int64_t at) {
#pragma omp simd
      for (int64_t k = 0; k < kLanes; ++k) {
        const Paired<T> each = term(at + k);
        firsts[k] += each.first;
        seconds[k] += each.second;
      }
    };
    const int64_t stop = std::min(whole, start + kRun);
    int64_t i = start;
    for (; i + 2 * kLanes <= stop; i += 2 * kLanes) {
      ahead(i, 2 * kLanes);
      take(first, second, i);
      take(other_first, other_second, i + kLanes);
    }
    if (i < stop) take(first, second, i);
#pragma omp simd
    for (int64_t k = 0; k < kLanes; ++k) {
      first[k] += other_first[k];
      second[k] += other_second[k];
    }
    total.first += fold_halves<kLanes>(first, add);
    total.second += fold_halves<kLanes>(second, add);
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
