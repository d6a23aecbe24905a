// The logarithm of the gamma function, and its derivatives. Floats are computed in double, which
// keeps their digits where terms cancel. Negative arguments are reflected.
#pragma once

#include <cmath>

#include "opwright/detail/math_kinds.h"
#include "opwright/detail/math_log.h"

namespace opwright::detail {

inline constexpr double kPi = 3.141592653589793;

// A branch-free logarithm, for positive normal x. Any other x gives a finite number.
OPWRIGHT_MATH_INLINE double log_of_normal(double x) {
  constexpr uint64_t kOne = uint64_t{1023} << 52, kSqrtHalf = 0x3fe6a09e667f3bcd;
  const uint64_t biased = (to_bits(x) + (kOne - kSqrtHalf)) >> 52;
  const double n = from_bits(to_bits(0x1p52) | biased) - (0x1p52 + 1023);
  const double m = from_bits(to_bits(x) - (biased << 52) + kOne), s = (m - 1) / (m + 1);
  return n * 0.6931471805599453 + s * paired_polynomial(s * s, 2.0, 2.0 / 3, 2.0 / 5, 2.0 / 7,
                                                        2.0 / 9, 2.0 / 11, 2.0 / 13, 2.0 / 15,
                                                        2.0 / 17, 2.0 / 19);
}

// sin(pi r), for |r| <= 1/2.
template <int K = 1>
OPWRIGHT_MATH_INLINE double sine_series([[maybe_unused]] double square) {
  if constexpr (K > 10) {
    return 1;
  } else {
    return 1 - square * (kPi * kPi / (2 * K * (2 * K + 1))) * sine_series<K + 1>(square);
  }
}
OPWRIGHT_MATH_INLINE double sin_pi(double r) { return kPi * r * sine_series(r * r); }

// The sum of (z + k)^-Power over k < 10, with one division. The arguments are the sum below K.
template <int Power, int K = 1>
OPWRIGHT_MATH_INLINE double first_ten(double z, double above, double below) {
  if constexpr (K == 10) {
    return above / below;
  } else {
    const double next = Power == 1 ? z + K : (z + K) * (z + K);
    return first_ten<Power, K + 1>(z, above * next + below, below * next);
  }
}

OPWRIGHT_MATH_CALL double log_gamma(double x) {
#ifdef __CUDA_ARCH__
  return ::lgamma(x);
#else
  int sign;
  return ::lgamma_r(x, &sign);
#endif
}

// n! times the sum of (a + k)^-(n + 1) over all k, for a > 0. Euler and Maclaurin give its tail.
OPWRIGHT_MATH_CALL double factorial_zeta(int n, double a) {
  if (math::isinf(a)) return 0;
  constexpr double kLost = 1e-17;
  const double s = n + 1;
  double sum = 0, w = a, term = 1;
  for (int k = 1; w < 1.5 * s + 8 && term > kLost; ++k) {
    sum += term;
    w = a + k;
    term = 1;
    double square = a / w;
    for (int rest = n + 1; rest; rest /= 2, square *= square) term *= rest % 2 ? square : 1;
  }
  // Bernoulli's numbers, over their factorials.
  const double weights[] = {1. / 12,          -1. / 720,
                            1. / 30240,       -1. / 1209600,
                            1. / 47900160,    -691. / 1307674368000,
                            1. / 74724249600, -3617. / 10670622842880000};
  double tail = w / n + 0.5, rising = s / w;
  for (int j = 0; j < 8; ++j, rising *= (s + 2 * j - 1) * (s + 2 * j) / (w * w)) {
    tail += weights[j] * rising;
  }
  sum = (term > kLost ? sum + term * tail : sum) / a;
  if (n > 170) return sum * math::exp(log_gamma(s) - n * math::log(a));
  for (int k = 1; k <= n; ++k) sum *= k / a;
  return sum;
}

}  // namespace opwright::detail

namespace opwright::math {

// Stirling's series, six steps further on.
OPWRIGHT_MATH_INLINE float lgamma(float given) {
  using namespace detail;
  const double x = given, z = choose(x < 0, 1 - x, x), w = z + 6, t = 1 / w;
  const double stirling = (w - 0.5) * log_of_normal(w) - w + 0.9189385332046728 +
                          t * paired_polynomial(t * t, 1. / 12, -1. / 360, 1. / 1260, -1. / 1680,
                                                1. / 1188, -691. / 360360, 1. / 156);
  const double ends = z * (z + 5), steps = ends * (ends + 4) * (ends + 6), r = x - round(x);
  const double gap = stirling - log_of_normal(steps * choose(x < 0, kPi / abs(sin_pi(r)), 1.0));
  const double value = choose((x == 1) | (x == 2), 0.0, choose(x < 0, -gap, gap));
  return float(choose(((x <= 0) & (r == 0)) | isinf(x), double{kInfinity}, value));
}
OPWRIGHT_MATH_INLINE double lgamma(double x) { return detail::log_gamma(x); }

OPWRIGHT_MATH_INLINE double digamma(double x) {
  using namespace detail;
  const double z = choose(x < 0, 1 - x, x), w = choose(z < 10, z + 10, z), t = 1 / w;
  const double series = paired_polynomial(t * t, 1. / 12, -1. / 120, 1. / 252, -1. / 240, 1. / 132,
                                          -691. / 32760, 1. / 12);
  const double far = choose(isinf(w), w, log_of_normal(w)) - t * (0.5 + t * series);
  const double value = far - choose(z < 10, first_ten<1>(z, 1, z), 0.0);
  const double r = x - round(x), cotangent = sin_pi(0.5 - abs(r)) / sin_pi(r);
  return choose(x < 0, choose(r == 0, kNan, value - kPi * cotangent), value);
}
OPWRIGHT_MATH_INLINE float digamma(float x) { return float(digamma(double{x})); }

OPWRIGHT_MATH_INLINE double trigamma(double x) {
  using namespace detail;
  const double z = choose(x < 0, 1 - x, x), t = 1 / choose(z < 10, z + 10, z);
  const double series =
      paired_polynomial(t * t, 1. / 6, -1. / 30, 1. / 42, -1. / 30, 5. / 66, -691. / 2730, 7. / 6);
  const double near = choose(z < 10, first_ten<2>(z, 1, z * z), 0.0);
  const double value = t * (1 + t * (0.5 + t * series)) + near, pole = kPi / sin_pi(x - round(x));
  return choose(x < 0, pole * pole - value, value);
}
OPWRIGHT_MATH_INLINE float trigamma(float x) { return float(trigamma(double{x})); }

// The order is whole, and neither negative nor beyond a float's digits.
OPWRIGHT_MATH_CALL double polygamma(double order, double x) {
  using namespace detail;
  const int n = int(order);
  if (n < 2) return n ? trigamma(x) : digamma(x);
  const double sign = n % 2 ? 1 : -1, below = x - floor(x), above = ceil(x) - x;
  if (isnan(x)) return x;
  if (x > 0) return sign * factorial_zeta(n, x);
  if (x == floor(x)) return sign * kInfinity;
  // The poles on each side may cancel, even from beyond the range.
  double poles = sign * factorial_zeta(n, below) + factorial_zeta(n, above);
  if (isnan(poles)) poles = below == above ? 0 : (below - above) * kInfinity;
  return isinf(poles) ? poles : poles - factorial_zeta(n, 1 - x);
}
OPWRIGHT_MATH_INLINE float polygamma(float order, float x) {
  return float(polygamma(double{order}, double{x}));
}

OPWRIGHT_OF_WIDE(lgamma, x > 1e100 ? x * (log(x) - 1) : is_tiny ? -log(abs(x)) : in_double)
OPWRIGHT_OF_WIDE(digamma, x > 1e100 ? log(x) : is_tiny ? -1 / x : in_double)
OPWRIGHT_OF_WIDE(trigamma, x > 1e100 ? 1 / x : is_tiny ? 1 / (x * x) : in_double)

OPWRIGHT_FOR_WIDE OPWRIGHT_MATH_INLINE detail::IfWide<W> polygamma(const W& order, const W& x) {
  return polygamma(double(order), double(x));
}

}  // namespace opwright::math
