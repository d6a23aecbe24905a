// The bit operators, and copysign. Floats stand for the whole numbers that they hold, as positions
// do.
#pragma once

#include "opwright/detail/math_kinds.h"

namespace opwright::detail {

template <class T>
OPWRIGHT_MATH_INLINE bool is_int64(T x) {
  return x >= T(-0x1p63) && x < T(0x1p63) && T(int64_t(x)) == x;
}

// A negative count is out of range too.
template <class T>
OPWRIGHT_MATH_INLINE bool shifts_all_out(T count) {
  return uint64_t(count) >= 8 * sizeof(T);
}

}  // namespace opwright::detail

namespace opwright::math {

#define OPWRIGHT_BIT_OPERATOR(name, symbol)                                               \
  template <class T>                                                                      \
  OPWRIGHT_MATH_INLINE detail::IfIntegral<T> name(T x, T y) {                             \
    return T(x symbol y);                                                                 \
  }                                                                                       \
  template <class T>                                                                      \
  OPWRIGHT_MATH_INLINE detail::IfFloating<T> name(T x, T y) {                             \
    const bool are_whole = detail::is_int64(x) && detail::is_int64(y);                    \
    return are_whole ? T(int64_t(x) symbol int64_t(y)) : T(detail::kNan);                 \
  }                                                                                       \
  OPWRIGHT_FOR_WIDE OPWRIGHT_MATH_INLINE detail::IfWide<W> name(const W& x, const W& y) { \
    return name(x.value(), y.value());                                                    \
  }
OPWRIGHT_BIT_OPERATOR(bitwise_and, &)
OPWRIGHT_BIT_OPERATOR(bitwise_or, |)
OPWRIGHT_BIT_OPERATOR(bitwise_xor, ^)
#undef OPWRIGHT_BIT_OPERATOR

template <class T>
OPWRIGHT_MATH_INLINE detail::IfIntegral<T> bitwise_not(T x) {
  if constexpr (std::is_same_v<T, bool>) {
    return !x;
  } else {
    return T(~x);
  }
}

template <class T>
OPWRIGHT_MATH_INLINE detail::IfIntegral<T> bitwise_left_shift(T x, T count) {
  const uint64_t bits = detail::shifts_all_out(count) ? 0 : uint64_t(x) << count;
  return T(bits);
}

template <class T>
OPWRIGHT_MATH_INLINE detail::IfIntegral<T> bitwise_right_shift(T x, T count) {
  return T(int64_t(x) >> (detail::shifts_all_out(count) ? 63 : count));
}

template <class T>
OPWRIGHT_MATH_INLINE detail::IfIntegral<T> logical_right_shift(T x, T count) {
  constexpr uint64_t kOwnBits = ~uint64_t{0} >> (64 - 8 * sizeof(T));
  return T(detail::shifts_all_out(count) ? 0 : (uint64_t(x) & kOwnBits) >> count);
}

template <class T>
OPWRIGHT_MATH_INLINE detail::IfIntegral<T> copysign(T x, T y) {
  return std::is_signed_v<T> && int64_t(x ^ y) < 0 ? T(0 - uint64_t(x)) : x;
}

OPWRIGHT_FOR_WIDE OPWRIGHT_MATH_INLINE detail::IfWide<W> copysign(const W& x, const W& y) {
  return abs(x) * copysign(1.0, double(y));
}

}  // namespace opwright::math
