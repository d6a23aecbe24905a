// Folding a row into one number, for use inside vectorized().
#pragma once

#include <cstdint>

#include "ops/common/prefetch.h"

namespace opwright::support {

inline constexpr int64_t kFoldLanes = 16;

// Combines each half of the lanes with the other, until one is left.
template <int64_t Count, typename T, typename Combine>
[[gnu::always_inline]] inline T fold_halves(const T* lanes, const Combine& combine) {
  if constexpr (Count == 1) {
    return lanes[0];
  } else {
    T half[Count / 2];
#pragma omp simd
    for (int64_t k = 0; k < Count / 2; ++k) half[k] = combine(lanes[k], lanes[k + Count / 2]);
    return fold_halves<Count / 2>(half, combine);
  }
}

struct NothingAhead {
  void operator()(int64_t, int64_t) const {}
};

// Combines term(i) for i in [begin, end), in two vectors so that neither waits for the other.
// ahead(i, count) is called beside each stretch of terms, to prefetch.
template <typename T, typename Term, typename Combine, typename Ahead = NothingAhead>
[[gnu::always_inline]] inline T fold(int64_t begin, int64_t end, T identity, const Term& term,
                                     const Combine& combine, const Ahead& ahead = {}) {
  T result = identity;
  int64_t i = begin;
  if (end - i >= kFoldLanes) {
    T even[kFoldLanes], odd[kFoldLanes];
    const auto take = [&](T* lanes, int64_t first) {
#pragma omp simd
      for (int64_t k = 0; k < kFoldLanes; ++k) lanes[k] = combine(lanes[k], term(first + k));
    };
#pragma omp simd
    for (int64_t k = 0; k < kFoldLanes; ++k) even[k] = odd[k] = identity;
    for (; i + 2 * kFoldLanes <= end; i += 2 * kFoldLanes) {
      ahead(i, 2 * kFoldLanes);
      take(even, i);
      take(odd, i + kFoldLanes);
    }
    if (i + kFoldLanes <= end) {
      take(even, i);
      i += kFoldLanes;
    }
#pragma omp simd
    for (int64_t k = 0; k < kFoldLanes; ++k) even[k] = combine(even[k], odd[k]);
    result = fold_halves<kFoldLanes>(even, combine);
  }
  if (end - i >= kFoldLanes / 2) {
    T terms[kFoldLanes / 2];
#pragma omp simd
    for (int64_t k = 0; k < kFoldLanes / 2; ++k) terms[k] = combine(identity, term(i + k));
    result = combine(result, fold_halves<kFoldLanes / 2>(terms, combine));
    i += kFoldLanes / 2;
  }
#pragma GCC unroll 8
  for (int64_t k = 0; k < kFoldLanes / 2 - 1; ++k) {
    if (i + k >= end) break;
    result = combine(result, term(i + k));
  }
  return result;
}

}  // namespace opwright::support
