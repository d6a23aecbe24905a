// The modified Bessel functions of orders 0 and 1, as they are and times e^-|x|. Floats are
// computed in double, as derivatives are made of their differences.
#pragma once

#include "opwright/detail/math_exp.h"
#include "opwright/detail/math_kinds.h"

namespace opwright::detail {

// The power series in x^2 / 4, or the asymptotic one in 1 / x. Both start with 1.
template <int Order, bool kIsFar, int Terms, int K = 1>
OPWRIGHT_MATH_INLINE double bessel_series([[maybe_unused]] double u) {
  if constexpr (K > Terms) {
    return 1;
  } else {
    constexpr double kRatio =
        kIsFar ? ((2 * K - 1) * (2 * K - 1) - 4 * Order) / (8.0 * K) : 1.0 / (K * (K + Order));
    return 1 + u * kRatio * bessel_series<Order, kIsFar, Terms, K + 1>(u);
  }
}

template <int Order, bool kIsScaled, class T>
OPWRIGHT_MATH_INLINE T bessel(T x) {
  constexpr bool kIsFloat = sizeof(T) == 4;
  const double size = math::abs(x), a = kIsScaled ? size : at_most(size, 1e3);
  const double root = math::rsqrt(a), growth = math::exp(kIsScaled ? -a : a / 2);
  const double near =
      (Order ? a / 2 : 1) * bessel_series<Order, false, kIsFloat ? 18 : 35>(a * a / 4);
  const double far =
      0.3989422804014327 * root * bessel_series<Order, true, kIsFloat ? 14 : 24>(root * root);
  const T value = T(choose(a < (kIsFloat ? 10 : 20), kIsScaled ? near * growth : near,
                           kIsScaled ? far : far * growth * growth));
  return Order ? math::copysign(value, x) : value;
}

template <int Order, bool kIsScaled>
OPWRIGHT_MATH_CALL double long_bessel(double x) {
  return bessel<Order, kIsScaled>(x);
}

}  // namespace opwright::detail

namespace opwright::math {

OPWRIGHT_MATH_INLINE float i0(float x) { return detail::bessel<0, false>(x); }
OPWRIGHT_MATH_INLINE float i1(float x) { return detail::bessel<1, false>(x); }
OPWRIGHT_MATH_INLINE float i0e(float x) { return detail::bessel<0, true>(x); }
OPWRIGHT_MATH_INLINE float i1e(float x) { return detail::bessel<1, true>(x); }
OPWRIGHT_MATH_INLINE double i0(double x) { return detail::long_bessel<0, false>(x); }
OPWRIGHT_MATH_INLINE double i1(double x) { return detail::long_bessel<1, false>(x); }
OPWRIGHT_MATH_INLINE double i0e(double x) { return detail::long_bessel<0, true>(x); }
OPWRIGHT_MATH_INLINE double i1e(double x) { return detail::long_bessel<1, true>(x); }

OPWRIGHT_OF_WIDE(i0e, abs(x) > 1e100 ? rsqrt(abs(x)) * 0.3989422804014327 : in_double)
OPWRIGHT_OF_WIDE(i1e, abs(x) > 1e100 ? sign(x) * i0e(x) : is_tiny ? x / 2 : in_double)
OPWRIGHT_OF_WIDE(i0, abs(x) > 700 && isfinite(x) ? exp(abs(x)) * i0e(x) : in_double)
OPWRIGHT_OF_WIDE(i1, (abs(x) > 700 && isfinite(x)) || is_tiny ? exp(abs(x)) * i1e(x) : in_double)

}  // namespace opwright::math
