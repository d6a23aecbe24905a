// Element functions that need no approximation: signs, rounding, ordering and integer powers.
#pragma once

#include <cstdint>
#include <type_traits>

#include "opwright/detail/host_device.h"

namespace opwright::detail {

template <class T, class Result = T>
using IfIntegral = std::enable_if_t<std::is_integral_v<T>, Result>;

inline constexpr float kInfinity = __builtin_inff();
inline constexpr uint32_t kSignBit = 0x80000000u;

// Adding this rounds a float below 2^22 to an integer and leaves that integer in the low bits of
// the sum. Unlike a cast, it is defined for every input.
inline constexpr float kRoundingShift = 0x1.8p23f;

template <class To, class From>
OPWRIGHT_MATH_INLINE To bit_cast(From from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  __builtin_memcpy(&to, &from, sizeof to);
  return to;
}

OPWRIGHT_MATH_INLINE uint32_t to_bits(float x) { return bit_cast<uint32_t>(x); }
OPWRIGHT_MATH_INLINE uint64_t to_bits(double x) { return bit_cast<uint64_t>(x); }
OPWRIGHT_MATH_INLINE float from_bits(uint32_t bits) { return bit_cast<float>(bits); }
OPWRIGHT_MATH_INLINE double from_bits(uint64_t bits) { return bit_cast<double>(bits); }

// Negates x if the top bit of `sign` is set.
OPWRIGHT_MATH_INLINE float flip_sign(float x, uint32_t sign) {
  return from_bits(to_bits(x) ^ (sign & kSignBit));
}

// `condition ? a : b` with no control flow. Given ?:, GCC copies the code that follows into both
// arms, which costs extra blends and can leave a long formula too branchy to vectorise.
template <class T>
OPWRIGHT_MATH_INLINE T choose(bool condition, T a, T b) {
  using Bits = decltype(to_bits(a));
  const Bits mask = -static_cast<Bits>(condition);
  return from_bits((to_bits(a) & mask) | (to_bits(b) & ~mask));
}

// Both let a NaN through.
template <class T>
OPWRIGHT_MATH_INLINE T at_most(T x, T limit) {
  return choose(limit < x, limit, x);
}
template <class T>
OPWRIGHT_MATH_INLINE T at_least(T x, T limit) {
  return choose(limit > x, limit, x);
}

// c0 + c1 x + c2 x^2 + ..., by Horner's rule.
template <class T, class... Rest>
OPWRIGHT_MATH_INLINE T polynomial([[maybe_unused]] T x, T c0, Rest... rest) {
  if constexpr (sizeof...(rest) == 0) {
    return c0;
  } else {
    return c0 + x * polynomial(x, rest...);
  }
}

// The same value by Horner's rule in x^2, over pairs of terms. A loop with a long polynomial waits
// on latency, not on arithmetic, so halving the chain pays for the extra multiplication.
template <class T, class... Rest>
OPWRIGHT_MATH_INLINE T paired_polynomial(T x, T c0, T c1, Rest... rest) {
  if constexpr (sizeof...(rest) == 0) {
    return c0 + x * c1;
  } else if constexpr (sizeof...(rest) == 1) {
    return (c0 + x * c1) + (x * x) * T{rest...};
  } else {
    return (c0 + x * c1) + (x * x) * paired_polynomial(x, rest...);
  }
}

}  // namespace opwright::detail

namespace opwright::math {

// Not templates, so that arguments convert as they do for the other element functions.
#define OPWRIGHT_FOR_FLOAT(T, suffix)                                                             \
  OPWRIGHT_MATH_INLINE T abs(T x) { return __builtin_fabs##suffix(x); }                           \
  OPWRIGHT_MATH_INLINE T floor(T x) { return __builtin_floor##suffix(x); }                        \
  OPWRIGHT_MATH_INLINE T ceil(T x) { return __builtin_ceil##suffix(x); }                          \
  OPWRIGHT_MATH_INLINE T trunc(T x) { return __builtin_trunc##suffix(x); }                        \
  OPWRIGHT_MATH_INLINE T round(T x) { return __builtin_rint##suffix(x); }                         \
  OPWRIGHT_MATH_INLINE T sqrt(T x) { return __builtin_sqrt##suffix(x); }                          \
  OPWRIGHT_MATH_INLINE T rsqrt(T x) { return 1 / sqrt(x); }                                       \
  OPWRIGHT_MATH_INLINE T copysign(T x, T y) { return __builtin_copysign##suffix(x, y); }          \
  OPWRIGHT_MATH_INLINE T sign(T x) { return (x > 0 ? T{1} : T{0}) - (x < 0 ? T{1} : T{0}); }      \
  OPWRIGHT_MATH_INLINE bool isnan(T x) { return x != x; }                                         \
  OPWRIGHT_MATH_INLINE bool isinf(T x) { return abs(x) == __builtin_inf##suffix(); }              \
  OPWRIGHT_MATH_INLINE bool isfinite(T x) { return abs(x) < __builtin_inf##suffix(); }            \
  OPWRIGHT_MATH_INLINE T minimum(T x, T y) { return detail::choose(isnan(x), x, x < y ? x : y); } \
  OPWRIGHT_MATH_INLINE T maximum(T x, T y) { return detail::choose(isnan(x), x, x > y ? x : y); }
OPWRIGHT_FOR_FLOAT(float, f)
OPWRIGHT_FOR_FLOAT(double, )
#undef OPWRIGHT_FOR_FLOAT

// The most negative value wraps to itself.
template <class T>
OPWRIGHT_MATH_INLINE detail::IfIntegral<T> abs(T x) {
  if constexpr (std::is_signed_v<T>) {
    const auto bits = static_cast<std::make_unsigned_t<T>>(x);
    return static_cast<T>(x < 0 ? 0 - bits : bits);
  } else {
    return x;
  }
}

template <class T>
OPWRIGHT_MATH_INLINE detail::IfIntegral<T> sign(T x) {
  if constexpr (std::is_signed_v<T>) {
    return static_cast<T>((x > 0) - (x < 0));
  } else {
    return x != 0;
  }
}

template <class T>
OPWRIGHT_MATH_INLINE detail::IfIntegral<T> minimum(T x, T y) {
  return x < y ? x : y;
}

template <class T>
OPWRIGHT_MATH_INLINE detail::IfIntegral<T> maximum(T x, T y) {
  return x > y ? x : y;
}

// An integer is whole and finite.
#define OPWRIGHT_FOR_INTEGERS(name, Result, value)                                \
  template <class T>                                                              \
  OPWRIGHT_MATH_INLINE detail::IfIntegral<T, Result> name([[maybe_unused]] T x) { \
    return value;                                                                 \
  }
OPWRIGHT_FOR_INTEGERS(floor, T, x)
OPWRIGHT_FOR_INTEGERS(ceil, T, x)
OPWRIGHT_FOR_INTEGERS(trunc, T, x)
OPWRIGHT_FOR_INTEGERS(round, T, x)
OPWRIGHT_FOR_INTEGERS(isnan, bool, false)
OPWRIGHT_FOR_INTEGERS(isinf, bool, false)
OPWRIGHT_FOR_INTEGERS(isfinite, bool, true)
#undef OPWRIGHT_FOR_INTEGERS

// Wraps on overflow. A negative exponent gives 0 unless the base is 1 or -1.
template <class T>
OPWRIGHT_MATH_INLINE detail::IfIntegral<T> pow(T base, T exponent) {
  if constexpr (std::is_signed_v<T>) {
    if (exponent < 0) {
      if (base == -1) return (exponent & 1) ? -1 : 1;
      return base == 1;
    }
  }
  using Unsigned = std::conditional_t<sizeof(T) <= 4, uint32_t, uint64_t>;
  Unsigned result = 1;
  auto square = static_cast<Unsigned>(base);
  for (auto rest = static_cast<Unsigned>(exponent); rest != 0; rest >>= 1) {
    if (rest & 1) result *= square;
    square *= square;
  }
  return static_cast<T>(result);
}

}  // namespace opwright::math
