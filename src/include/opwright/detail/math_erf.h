// The error function and its complement.
#pragma once

#include "opwright/detail/math_basic.h"
#include "opwright/detail/math_exp.h"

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

OPWRIGHT_MATH_INLINE double erf(double x) { return __builtin_erf(x); }
OPWRIGHT_MATH_INLINE double erfc(double x) { return __builtin_erfc(x); }

}  // namespace opwright::math
