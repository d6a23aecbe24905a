// The exponential and the functions built on it: expm1, sigmoid, sinh, cosh and tanh.
#pragma once

#include <cstdint>

#include "opwright/detail/math_basic.h"

namespace opwright::detail {

inline constexpr float kLog2E = 1.44269504f;
inline constexpr float kLn2 = 0.693147181f;
// The high part has 15 bits, so its product with an exponent is exact without an FMA.
inline constexpr float kLn2High = 0x1.62e4p-1f;
inline constexpr float kLn2Low = 0x1.7f7d1cp-20f;

// The integer n nearest to a number, and 2^(n + Offset). The power is 0 where its exponent is -127
// and infinite where it is 128; beyond those it is meaningless.
template <int Offset = 0>
struct Exponent {
  OPWRIGHT_MATH_INLINE explicit Exponent(float unrounded) {
    constexpr float kShift = kRoundingShift + (127 + Offset);
    const float shifted = unrounded + kShift;
    n = shifted - kShift;
    power = from_bits(to_bits(shifted) << 23);
  }

  OPWRIGHT_MATH_INLINE float remainder(float x) const { return (x - n * kLn2High) - n * kLn2Low; }

  float n;
  float power;
};

// e^r for |r| <= ln(2) / 2, with relative error 1e-7.
OPWRIGHT_MATH_INLINE float exp_reduced(float r) {
  return 1.0f +
         r * paired_polynomial(r, 0.9999997f, 0.4999915f, 0.16667648f, 0.041897874f, 0.008289737f);
}

// e^r - 1 for |r| <= ln(2) / 2, with relative error 1.4e-8.
OPWRIGHT_MATH_INLINE float expm1_reduced(float r) {
  return r + (r * r) * paired_polynomial(r, 0.49999997f, 0.16666546f, 0.041667435f, 0.008366261f,
                                         0.001387066f);
}

// e^x / 2 for x >= 0. It stays finite a little longer than e^x does.
OPWRIGHT_MATH_INLINE float half_exp(float x) {
  x = at_most(x, 90.0f);
  const Exponent<-2> e(x * kLog2E);
  return (2.0f + 2.0f * expm1_reduced(e.remainder(x))) * e.power;
}

}  // namespace opwright::detail

namespace opwright::math {

OPWRIGHT_MATH_INLINE float exp(float x) {
  using namespace detail;
  const float shifted = x * kLog2E + kRoundingShift;
  const float n = shifted - kRoundingShift;
  const float p = exp_reduced((x - n * kLn2High) - n * kLn2Low);
  // Adding to the exponent field also works for n = 128, where 2^n is not a float.
  const float y = from_bits(to_bits(p) + (to_bits(shifted) << 23));
  const float flushed = choose(x < -87.33654f, 0.0f, y);
  return x <= 88.72283f ? flushed : x + kInfinity;
}

// exp, for an argument that is at most a little above zero, or NaN.
OPWRIGHT_MATH_INLINE float decay(float x) {
  using namespace detail;
  const Exponent<> e(x * kLog2E);
  return choose(x < -87.33654f, 0.0f, exp_reduced(e.remainder(x)) * e.power);
}

OPWRIGHT_MATH_INLINE float expm1(float x) {
  using namespace detail;
  const float clamped = at_least(at_most(x, 89.0f), -20.0f);
  // Works on half the result, because n reaches 128.
  const Exponent<-1> e(clamped * kLog2E);
  const float half = e.power * expm1_reduced(e.remainder(clamped)) + (e.power - 0.5f);
  return choose(abs(x) < 0x1p-25f, x, 2.0f * half);
}

OPWRIGHT_MATH_INLINE float sigmoid(float x) {
  using namespace detail;
  // Both sides of the fraction are scaled down, so that it stays finite until the result is zero.
  const Exponent<-32> e(x * -kLog2E);
  // Masking both ends afterwards is cheaper than clamping x.
  const float decay = choose(x > 20.0f, 0.0f, e.power * exp_reduced(e.remainder(-x)));
  return choose(x < -104.0f, 0.0f, 0x1p-32f / (0x1p-32f + decay));
}

// The same function, in a form where the compiler shares the exponential between x and -x.
OPWRIGHT_MATH_INLINE float paired_sigmoid(float x) {
  using namespace detail;
  const float a = abs(x);
  const Exponent<32> e(a * -kLog2E);
  const float decay = choose(a > 104.0f, 0.0f, e.power * exp_reduced(e.remainder(-a)));
  return choose(x < 0.0f, decay, 0x1p32f) * (1.0f / (0x1p32f + decay));
}

// tanh(a) = h / (h + 1) with h = (e^2a - 1) / 2, which needs no second formula near zero.
OPWRIGHT_MATH_INLINE float tanh(float x) {
  using namespace detail;
  const float a = at_most(abs(x), 10.0f);
  const Exponent<> e(a * (2 * kLog2E));
  // One part of ln(2) is enough: tanh flattens faster than the error grows with n.
  const float r = a - e.n * (kLn2 / 2);
  // (e^2r - 1) / 2 for |r| <= ln(2) / 4.
  const float p = r + (r * r) * paired_polynomial(r, 0.99999994f, 0.66666186f, 0.33333948f,
                                                  0.13386017f, 0.04438611f);
  const float h = e.power * p + (0.5f * e.power - 0.5f);
  return flip_sign(h / (h + 1.0f), to_bits(x));
}

OPWRIGHT_MATH_INLINE float sinh(float x) {
  using namespace detail;
  const float a = abs(x);
  const float z = a * a;
  const float below_one = a + (a * z) * polynomial(z, 0.16666716f, 0.008330271f, 0.0002037334f);
  const float h = half_exp(a);
  const float above_one = h - 0.25f / h;
  return flip_sign(choose(a < 1.0f, below_one, above_one), to_bits(x));
}

OPWRIGHT_MATH_INLINE float cosh(float x) {
  const float h = detail::half_exp(abs(x));
  return h + 0.25f / h;
}

OPWRIGHT_MATH_INLINE double exp(double x) {
  using namespace detail;
  constexpr double kShift = 0x1.8p52 + 2 * 1023;
  x = at_least(at_most(x, 710.0), -746.0);
  const double shifted = x * 1.4426950408889634 + kShift;
  const double n = shifted - kShift;
  const double r = (x - n * 0x1.62e42fefa4p-1) + n * 0x1.8432a1b0e2634p-43;
  // (e^r - 1 - r) / r^2 for |r| <= ln(2) / 2.
  const double p = paired_polynomial(
      r, 0.5000000000000001, 0.16666666666666669, 0.04166666666662404, 0.008333333333330055,
      0.0013888888917258759, 0.00019841269863088255, 2.4801521225986432e-05, 2.7557268406190795e-06,
      2.7620121717381933e-07, 2.51004110820149e-08);
  // 2^n in two factors, so that the product overflows and underflows by itself.
  const uint64_t both = to_bits(shifted);
  const uint64_t first = both >> 1;
  return (1.0 + (r + (r * r) * p)) * from_bits(first << 52) * from_bits((both - first) << 52);
}

OPWRIGHT_MATH_INLINE double paired_sigmoid(double x) {
  const double decay = exp(-abs(x));
  return detail::choose(x < 0.0, decay, 1.0) / (1.0 + decay);
}

OPWRIGHT_MATH_INLINE double decay(double x) { return exp(x); }
OPWRIGHT_MATH_INLINE double sigmoid(double x) { return paired_sigmoid(x); }
OPWRIGHT_MATH_INLINE double expm1(double x) { return __builtin_expm1(x); }
OPWRIGHT_MATH_INLINE double tanh(double x) { return __builtin_tanh(x); }
OPWRIGHT_MATH_INLINE double sinh(double x) { return __builtin_sinh(x); }
OPWRIGHT_MATH_INLINE double cosh(double x) { return __builtin_cosh(x); }

}  // namespace opwright::math
