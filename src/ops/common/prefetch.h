// A kernel that passes over a row several times leaves memory idle after the first pass, unless it
// asks for the next row meanwhile.
#pragma once

#include <cstdint>

#include "opwright/vectorized.h"

namespace opwright::support {

// Takes the address as a number, as it may lie past the end of the data, where this does nothing.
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

}  // namespace opwright::support
