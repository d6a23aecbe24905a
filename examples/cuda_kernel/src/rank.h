#pragma once

#include <cstdint>

#ifdef __CUDACC__
#define ON_BOTH __host__ __device__
#else
#define ON_BOTH
#endif

namespace sorting {

// How many elements of the row come before this one. Equal ones keep their order.
template <typename T>
ON_BOTH int64_t rank_in(const T* row, int64_t length, int64_t own) {
  const auto is_less = [](T a, T b) { return a < b || (a == a && b != b); };
  int64_t rank = 0;
  for (int64_t i = 0; i < length; ++i)
    rank += i < own ? !is_less(row[own], row[i]) : is_less(row[i], row[own]);
  return rank;
}

}  // namespace sorting
