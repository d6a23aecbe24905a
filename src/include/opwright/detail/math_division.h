// `%` and `//`, as in NumPy: the quotient is rounded down, so a remainder has its divisor's sign.
#pragma once

#include "opwright/detail/math_kinds.h"
#include "opwright/detail/math_trig.h"

namespace opwright::detail {

template <class T>
struct Division {
  T quotient, remainder;
};

// A divisor of zero gives zeros, and the lowest integer over -1 wraps. Both would trap.
template <class T>
OPWRIGHT_MATH_INLINE Division<IfIntegral<T>> floored(T x, T y) {
  if (y == 0) return {0, 0};
  if constexpr (std::is_signed_v<T>) {
    if (y == -1) return {T(0 - uint64_t(x)), 0};
    const T rest = x % y;
    const bool crosses = (rest != 0) & ((rest ^ y) < 0);
    return {T(x / y - crosses), T(rest + (y & -T(crosses)))};
  } else {
    return {T(x / y), T(x % y)};
  }
}

// Exact, if the operands have a float's digits and `is_short` holds.
OPWRIGHT_MATH_INLINE Division<double> short_division(double x, double y) {
  const double quotient = math::floor(x / y);
  return {quotient, math::copysign(x - quotient * y, y)};
}
OPWRIGHT_MATH_INLINE bool is_short(double quotient, double y) {
  return (math::abs(quotient) < 0x1p28) & math::isfinite(y);
}

template <class T>
OPWRIGHT_MATH_INLINE Division<T> from_truncated(T x, T y, T rest) {
  if (y == 0) return {x / y, rest};
  const bool crosses = rest != 0 && (rest < 0) != (y < 0);
  return {(x - rest) / y - crosses, crosses ? rest + y : rest};
}

OPWRIGHT_MATH_CALL Division<double> floored(double x, double y) {
  if (float(x) == x && float(y) == y) {
    if (const auto found = short_division(x, y); is_short(found.quotient, y)) return found;
  }
  const auto [near, rest] = from_truncated(x, y, __builtin_fmod(x, y));
  return {math::copysign(math::round(near), x / y), math::copysign(rest, y)};
}

// A template, so that CUDA's compiler sees no long double unless one is needed.
template <class T>
std::enable_if_t<std::is_same_v<T, long double>, Division<T>> floored(T x, T y) {
  const auto [near, rest] = from_truncated(x, y, __builtin_fmodl(x, y));
  return {__builtin_rintl(near), rest};
}

OPWRIGHT_FOR_WIDE OPWRIGHT_MATH_INLINE Division<IfWide<W>> floored(const W& x, const W& y) {
  const auto found = floored(x.value(), y.value());
  return {found.quotient, found.remainder};
}

// Like a sine, it has a branch-free form that asks for a second pass where it does not serve.
template <class T, class Guard>
OPWRIGHT_MATH_INLINE auto floored(T x, T y, [[maybe_unused]] Guard& guard) {
  if constexpr (std::is_same_v<T, float> && std::is_base_of_v<FastTrig, Guard>) {
    const Division<double> found = short_division(x, y);
    guard.missed |= -int(!is_short(found.quotient, y));
    return found;
  } else {
    return floored(x, y);
  }
}

}  // namespace opwright::detail

namespace opwright::math {

template <class T, class... Guard>
OPWRIGHT_MATH_INLINE T remainder(T x, T y, Guard&... guard) {
  return T(detail::floored(x, y, guard...).remainder);
}

template <class T, class... Guard>
OPWRIGHT_MATH_INLINE T floor_divide(T x, T y, Guard&... guard) {
  return T(detail::floored(x, y, guard...).quotient);
}

}  // namespace opwright::math
