// The error function, its complement, and the normal distribution.
#pragma once

#include "opwright/detail/math_basic.h"
#include "opwright/detail/math_exp.h"

namespace opwright::detail {

// e^(-a^2 / 2), for a = |x| up to where that is zero. The compiler shares it between the
// distribution and its density. Its error is about what rounding x causes: a^2 / 2 ULP.
struct Bell {
  OPWRIGHT_MATH_INLINE explicit Bell(float x) : a(at_most(math::abs(x), 13.27f)) {
    const float t = (a * (-kLog2E / 2)) * a;
    const Exponent<> e(t);
    value = e.power * polynomial(t - e.n, 1.0f, 0.693147f, 0.24022242f, 0.055507336f, 0.009671518f,
                                 0.0013264742f);
  }

  float a;
  float value;
};

}  // namespace opwright::detail

namespace opwright::math {

// erf(x) = u / sqrt(1 + u^2), where u is close to an odd polynomial. One formula covers the whole
// range, and errors in u fade as erf nears 1.
OPWRIGHT_MATH_INLINE float erf(float x) {
  using namespace detail;
  const float a = at_most(abs(x), 4.0f);
  const float z = a * a;
  const float u = a + a * paired_polynomial(z, 0.12837921f, 0.34221974f, 0.08048014f, 0.01259006f,
                                            0.0014599782f, 9.342898e-05f, 2.510502e-05f,
                                            -1.5909036e-06f, 2.1871976e-07f);
  return flip_sign(u / sqrt(1.0f + u * u), to_bits(x));
}

// erfc(a) = e^(-a^2) (1 + p) / (1 + 2a), where p stays within [0, 0.3] and is smooth in q.
OPWRIGHT_MATH_INLINE float erfc(float x) {
  using namespace detail;
  // At the limit the power of two is 0.
  const float a = at_most(abs(x), 9.38f);
  const float q = a / (a + 2.0f);
  const float p = q * polynomial(q, 1.7432415f, -3.2837584f, 1.6702076f, 0.5467967f, -0.45482028f,
                                 -0.063311554f, -0.4465012f, 0.62659365f, -0.21017252f);
  // Rounding a^2 would cost up to 64 ULP in the tail, so square the top 12 bits exactly.
  const float top = from_bits(to_bits(a) & 0xfffff000u);
  const float large = -top * top;
  const float small = (top - a) * (top + a);
  const Exponent<> e((a * a) * -kLog2E);
  const float r = (large - e.n * kLn2High) + (small - e.n * kLn2Low);
  const float m = expm1_reduced(r);
  const float y = (1.0f + (p + m * (1.0f + p))) * e.power / (1.0f + 2.0f * a);
  return choose(x < 0.0f, 2.0f - y, y);
}

// The tail is the bell times a rational function, fitted over [0, 13.3].
OPWRIGHT_MATH_INLINE float normal_cdf(float x) {
  using namespace detail;
  const Bell bell(x);
  const float p = polynomial(bell.a, 0.5f, 0.43500233f, 0.18077816f, 0.039799605f, 0.003990889f);
  const float q =
      polynomial(bell.a, 1.0f, 1.6678895f, 1.1923362f, 0.46297914f, 0.099770345f, 0.0100035295f);
  const float tail = bell.value * (p / q);
  return x < 0.0f ? tail : 1.0f - tail;
}

OPWRIGHT_MATH_INLINE float normal_pdf(float x) { return 0.39894228f * detail::Bell(x).value; }

OPWRIGHT_MATH_INLINE double erf(double x) { return __builtin_erf(x); }
OPWRIGHT_MATH_INLINE double erfc(double x) { return __builtin_erfc(x); }
OPWRIGHT_MATH_INLINE double normal_cdf(double x) { return 0.5 * erfc(x * -0.7071067811865476); }
OPWRIGHT_MATH_INLINE double normal_pdf(double x) { return 0.3989422804014327 * exp(-0.5 * x * x); }

}  // namespace opwright::math
