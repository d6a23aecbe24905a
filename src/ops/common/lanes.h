// Passes over a row that sweep it or fold it into a number, for use inside vectorized().
#pragma once

#include <algorithm>
#include <cstdint>

#include "opwright/vectorized.h"

namespace opwright::support {

// A kernel that passes over a row several times leaves memory idle after the first pass, unless it
// asks for the next row meanwhile. The address is a number, as it may lie past the end of the data,
// where this does nothing.
template <typename T>
[[gnu::always_inline]] inline void prefetch(const T* data, int64_t first, int64_t count) {
  constexpr int64_t kLine = 64;
  const uintptr_t start = reinterpret_cast<uintptr_t>(data) + first * sizeof(T);
  for (int64_t byte = 0; byte < count * static_cast<int64_t>(sizeof(T)); byte += kLine) {
    __builtin_prefetch(reinterpret_cast<const void*>(start + byte));
  }
}

// Calls body(i) for i in [0, length) in whole vectors, and ahead(first, count) beside each stretch.
template <typename Ahead, typename Body>
[[gnu::always_inline]] inline void sweep(int64_t length, const Ahead& ahead, const Body& body) {
  constexpr int64_t kStretch = 64;
  int64_t start = 0;
  for (; start + kStretch <= length; start += kStretch) {
    ahead(start, kStretch);
    OPWRIGHT_INDEPENDENT
    for (int64_t i = 0; i < kStretch; ++i) body(start + i);
  }
  OPWRIGHT_INDEPENDENT
  for (int64_t i = start; i < length; ++i) body(i);
}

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

// The sum of term(i) for i in [0, count). Short runs add up in T and runs add up in double, so
// the error does not grow with the length.
template <typename T, typename Term, typename Ahead = NothingAhead>
[[gnu::always_inline]] inline double sum_of(int64_t count, const Term& term,
                                            const Ahead& ahead = {}) {
  constexpr int64_t kRun = 1024;
  double total = 0;
  for (int64_t start = 0; start < count; start += kRun) {
    const int64_t stop = count - start < kRun ? count : start + kRun;
    total += fold<T>(start, stop, 0, term, [](T a, T b) { return a + b; }, ahead);
  }
  return total;
}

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

}  // namespace opwright::support
