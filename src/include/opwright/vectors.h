// Vectors by name, for loops that must keep many of them in registers. How many fit depends on
// their width, which `vectorized` does not tell its body.
#pragma once

#include <cstdint>
#include <type_traits>

#include "opwright/vectorized.h"

namespace opwright {

template <int kValue>
using Fixed = std::integral_constant<int, kValue>;

// Pass vectors to functions by reference only: by value, the convention depends on the CPU.
template <typename T, int kBytes>
struct Vectors {
  typedef T Vector __attribute__((vector_size(kBytes)));
  typedef T InMemory __attribute__((vector_size(kBytes), aligned(sizeof(T)), may_alias));
  static constexpr int kLanes = kBytes / sizeof(T);

  [[gnu::always_inline]] static void load(const T* from, Vector& to) {
    to = *reinterpret_cast<const InMemory*>(from);
  }
  [[gnu::always_inline]] static void store(const Vector& from, T* to) {
    *reinterpret_cast<InMemory*>(to) = from;
  }
  [[gnu::always_inline]] static void add(const Vector& term, T* to) {
    *reinterpret_cast<InMemory*>(to) += term;
  }
};

// The bytes in a vector of the loops that `vectorized` would run now.
inline int vector_bytes() {
  return 16 << static_cast<int>(detail::VectorLevel(detail::vector_level));
}

// As vectorized(), but calls body(Fixed<the bytes in a vector>).
template <typename Body>
void with_vector_bytes(const Body& body) {
#if defined(__x86_64__)
  const int bytes = vector_bytes();
  if (bytes == 64) return detail::run_avx512([=] { body(Fixed<64>()); });
  if (bytes == 32) return detail::run_avx2([=] { body(Fixed<32>()); });
#endif
  detail::run_baseline([=] { body(Fixed<16>()); });
}

}  // namespace opwright
