// Element functions that need no approximation: signs, rounding, ordering and integer powers.
#pragma once

#include <cstdint>
#include <type_traits>

#define OPWRIGHT_MATH_INLINE [[gnu::always_inline]] inline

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

OPWRIGHT_MATH_INLINE float abs(float x) { return __builtin_fabsf(x); }
OPWRIGHT_MATH_INLINE float floor(float x) { return __builtin_floorf(x); }
OPWRIGHT_MATH_INLINE float ceil(float x) { return __builtin_ceilf(x); }
OPWRIGHT_MATH_INLINE float trunc(float x) { return __builtin_truncf(x); }
OPWRIGHT_MATH_INLINE float round(float x) { return __builtin_rintf(x); }
OPWRIGHT_MATH_INLINE float sqrt(float x) { return __builtin_sqrtf(x); }
OPWRIGHT_MATH_INLINE float rsqrt(float x) { return 1 / sqrt(x); }
OPWRIGHT_MATH_INLINE float copysign(float x, float y) { return __builtin_copysignf(x, y); }
OPWRIGHT_MATH_INLINE float sign(float x) { return (x > 0 ? 1.0f : 0.0f) - (x < 0 ? 1.0f : 0.0f); }
OPWRIGHT_MATH_INLINE bool isnan(float x) { return x != x; }
OPWRIGHT_MATH_INLINE bool isinf(float x) { return abs(x) == __builtin_inff(); }
OPWRIGHT_MATH_INLINE bool isfinite(float x) { return abs(x) < __builtin_inff(); }
OPWRIGHT_MATH_INLINE float minimum(float x, float y) {
  return detail::choose(isnan(x), x, x < y ? x : y);
}
OPWRIGHT_MATH_INLINE float maximum(float x, float y) {
  return detail::choose(isnan(x), x, x > y ? x : y);
}

OPWRIGHT_MATH_INLINE double abs(double x) { return __builtin_fabs(x); }
OPWRIGHT_MATH_INLINE double floor(double x) { return __builtin_floor(x); }
OPWRIGHT_MATH_INLINE double ceil(double x) { return __builtin_ceil(x); }
OPWRIGHT_MATH_INLINE double trunc(double x) { return __builtin_trunc(x); }
OPWRIGHT_MATH_INLINE double round(double x) { return __builtin_rint(x); }
OPWRIGHT_MATH_INLINE double sqrt(double x) { return __builtin_sqrt(x); }
OPWRIGHT_MATH_INLINE double rsqrt(double x) { return 1 / sqrt(x); }
OPWRIGHT_MATH_INLINE double copysign(double x, double y) { return __builtin_copysign(x, y); }
OPWRIGHT_MATH_INLINE double sign(double x) { return (x > 0 ? 1.0 : 0.0) - (x < 0 ? 1.0 : 0.0); }
OPWRIGHT_MATH_INLINE bool isnan(double x) { return x != x; }
OPWRIGHT_MATH_INLINE bool isinf(double x) { return abs(x) == __builtin_inf(); }
OPWRIGHT_MATH_INLINE bool isfinite(double x) { return abs(x) < __builtin_inf(); }
OPWRIGHT_MATH_INLINE double minimum(double x, double y) {
  return detail::choose(isnan(x), x, x < y ? x : y);
}
OPWRIGHT_MATH_INLINE double maximum(double x, double y) {
  return detail::choose(isnan(x), x, x > y ? x : y);
}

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

template <class T>
OPWRIGHT_MATH_INLINE detail::IfIntegral<T> floor(T x) {
  return x;
}

template <class T>
OPWRIGHT_MATH_INLINE detail::IfIntegral<T> ceil(T x) {
  return x;
}

template <class T>
OPWRIGHT_MATH_INLINE detail::IfIntegral<T> trunc(T x) {
  return x;
}

template <class T>
OPWRIGHT_MATH_INLINE detail::IfIntegral<T> round(T x) {
  return x;
}

template <class T>
OPWRIGHT_MATH_INLINE detail::IfIntegral<T, bool> isnan(T) {
  return false;
}

template <class T>
OPWRIGHT_MATH_INLINE detail::IfIntegral<T, bool> isinf(T) {
  return false;
}

template <class T>
OPWRIGHT_MATH_INLINE detail::IfIntegral<T, bool> isfinite(T) {
  return true;
}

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
