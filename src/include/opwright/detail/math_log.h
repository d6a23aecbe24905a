// Logarithms and the functions built on them: asinh, acosh, atanh and pow.
#pragma once

#include <cstdint>

#include "opwright/detail/math_basic.h"
#include "opwright/detail/math_exp.h"

namespace opwright::detail {

// A number as 2^n (1 + f), with 1 + f in [sqrt(1/2), sqrt(2)).
struct LogParts {
  float n;
  float f;
};

// For positive normal x. Any other x gives finite parts.
OPWRIGHT_MATH_INLINE LogParts split_normal(float x) {
  constexpr uint32_t kSqrtHalf = 0x3f3504f3u;
  const uint32_t offset = to_bits(x) - kSqrtHalf;
  return {static_cast<float>(static_cast<int32_t>(offset) >> 23),
          from_bits((offset & 0x007fffffu) + kSqrtHalf) - 1.0f};
}

// The logarithm of x where that is not finite, and otherwise `finite`.
OPWRIGHT_MATH_INLINE float with_log_limits(float x, float finite) {
  const float not_positive = choose(x == 0.0f, -kInfinity, __builtin_nanf(""));
  const float positive = choose(x == kInfinity, x, finite);
  return choose(x > 0.0f, positive, not_positive);
}

// For any x. Where the logarithm is infinite or NaN, so is n.
OPWRIGHT_MATH_INLINE LogParts split(float x) {
  const bool subnormal = x < 0x1p-126f;
  const LogParts parts = split_normal(x * choose(subnormal, 0x1p23f, 1.0f));
  return {with_log_limits(x, parts.n - choose(subnormal, 23.0f, 0.0f)), parts.f};
}

// (log(1 + f) - f) / f^2 over the range of LogParts::f.
OPWRIGHT_MATH_INLINE float log_curve(float f) {
  return paired_polynomial(f, -0.4999999f, 0.33333945f, -0.25001776f, 0.19962241f, -0.16570319f,
                           0.14916341f, -0.14307648f, 0.08738731f);
}

OPWRIGHT_MATH_INLINE float log_reduced(float f) { return f + (f * f) * log_curve(f); }

// log(1 + x) + doublings * log(2).
OPWRIGHT_MATH_INLINE float log1p_doubled(float x, float doublings) {
  const float u = 1.0f + x;
  const auto [n, f] = split_normal(u);
  // Puts back, to first order, what rounding u lost.
  const float lost = (x - (u - 1.0f)) / u;
  return with_log_limits(u, (n + doublings) * kLn2 + (f + ((f * f) * log_curve(f) + lost)));
}

// From here on asinh(x) and acosh(x) round to log(2x), which avoids overflow in x^2.
inline constexpr float kHyperbolicLimit = 0x1p13f;

}  // namespace opwright::detail

namespace opwright::math {

OPWRIGHT_MATH_INLINE float log(float x) {
  const auto [n, f] = detail::split(x);
  return n * detail::kLn2 + detail::log_reduced(f);
}

OPWRIGHT_MATH_INLINE float log2(float x) {
  const auto [n, f] = detail::split(x);
  return n + detail::log_reduced(f) * detail::kLog2E;
}

OPWRIGHT_MATH_INLINE float log10(float x) {
  const auto [n, f] = detail::split(x);
  // log10(2) in two parts, so that powers of ten give integers.
  return n * 0x1.344p-2f + (n * 0x1.3509f8p-18f + detail::log_reduced(f) * 0.434294482f);
}

OPWRIGHT_MATH_INLINE float log1p(float x) { return copysign(detail::log1p_doubled(x, 0.0f), x); }

OPWRIGHT_MATH_INLINE float asinh(float x) {
  using namespace detail;
  const float a = abs(x);
  const float z = a * a;
  const bool large = a > kHyperbolicLimit;
  const float t = a + z / (1.0f + sqrt(1.0f + z));
  return copysign(log1p_doubled(choose(large, a - 1.0f, t), choose(large, 1.0f, 0.0f)), x);
}

OPWRIGHT_MATH_INLINE float acosh(float x) {
  using namespace detail;
  const float d = x - 1.0f;
  const bool large = x > kHyperbolicLimit;
  const float t = d + sqrt(d * d + 2.0f * d);
  const float y = log1p_doubled(choose(large, d, t), choose(large, 1.0f, 0.0f));
  return choose(x < 1.0f, __builtin_nanf(""), y);
}

OPWRIGHT_MATH_INLINE float atanh(float x) {
  const float a = abs(x);
  return copysign(0.5f * detail::log1p_doubled(2.0f * a / (1.0f - a), 0.0f), x);
}

// 2^(y log2|x|) in double, because the product magnifies the logarithm's error up to 128 times.
OPWRIGHT_MATH_INLINE float pow(float x, float y) {
  using namespace detail;
  const float a = abs(x);
  const auto [n, f] = split(a);
  // log2(1 + f) is odd in s, and |s| < 0.1716.
  const double s = double{f} / (2.0 + double{f});
  const double log2_a = double{n} + s * paired_polynomial(s * s, 2.8853900817900966,
                                                          0.961796673325446, 0.5770835883581391,
                                                          0.4116725015028444, 0.34073436059342177);
  const double t = at_least(at_most(double{y} * log2_a, 200.0), -200.0);
  constexpr double kShift = 0x1.8p52 + 1023;
  const double shifted = t + kShift;
  const double r = t - (shifted - kShift);
  // 2^r for |r| <= 1/2.
  const double p =
      paired_polynomial(r, 1.0, 0.6931472028524024, 0.2402264791362128, 0.05550332473679502,
                        0.009618437344550972, 0.0013398873682446244, 0.0001535336677026672);
  const float magnitude = static_cast<float>(p * from_bits(to_bits(shifted) << 52));

  const bool whole = trunc(y) == y;
  const bool odd = whole & (trunc(0.5f * y) != 0.5f * y);
  const bool complex = (x < 0.0f) & (a < kInfinity) & !whole;
  const bool one = (y == 0.0f) | (x == 1.0f) | ((a == 1.0f) & isinf(y));
  const float real = flip_sign(magnitude, to_bits(choose(odd, x, 0.0f)));
  const float result = choose(complex, __builtin_nanf(""), real);
  return choose(one, 1.0f, result);
}

OPWRIGHT_MATH_INLINE double log(double x) { return __builtin_log(x); }
OPWRIGHT_MATH_INLINE double log2(double x) { return __builtin_log2(x); }
OPWRIGHT_MATH_INLINE double log10(double x) { return __builtin_log10(x); }
OPWRIGHT_MATH_INLINE double log1p(double x) { return __builtin_log1p(x); }
OPWRIGHT_MATH_INLINE double asinh(double x) { return __builtin_asinh(x); }
OPWRIGHT_MATH_INLINE double acosh(double x) { return __builtin_acosh(x); }
OPWRIGHT_MATH_INLINE double atanh(double x) { return __builtin_atanh(x); }
OPWRIGHT_MATH_INLINE double pow(double x, double y) { return __builtin_pow(x, y); }

}  // namespace opwright::math
