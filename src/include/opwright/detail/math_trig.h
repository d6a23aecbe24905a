// The trigonometric functions and their inverses.
#pragma once

#include <cstdint>

#include "opwright/detail/math_basic.h"

namespace opwright::detail {

inline constexpr float kHalfPi = 0x1.921fb6p0f;
inline constexpr float kHalfPiLow = -0x1.777a5cp-25f;

// An angle as n pi/2 + r with |r| <= pi/4. The compiler shares the reduction and both polynomials
// between the sine and the cosine of one argument.
class ReducedAngle {
 public:
  // All ones if x is too large to reduce, infinite or NaN; otherwise 0.
  OPWRIGHT_MATH_INLINE static int out_of_range(float x) {
    constexpr int32_t kLimit = 0x46480000;  // 12800, which keeps n below 2^13.
    return -static_cast<int>(static_cast<int32_t>(to_bits(x) & ~kSignBit) > kLimit);
  }

  OPWRIGHT_MATH_INLINE explicit ReducedAngle(float x) {
    const float shifted = x * 0.636619772f + kRoundingShift;
    const float n = shifted - kRoundingShift;
    quadrant_ = to_bits(shifted);
    // The first three parts of pi/2 have at most 11 bits, so their products with n are exact
    // without an FMA. The fourth keeps r accurate next to a multiple of pi/2.
    r_ = (((x - n * 0x1.92p0f) - n * 0x1.fb4p-12f) - n * 0x1.444p-24f) - n * 0x1.68c234p-39f;
  }

  OPWRIGHT_MATH_INLINE float sin() const {
    const float s = sin_r(), c = cos_r();
    return flip_sign(odd() ? c : s, quadrant_ << 30);
  }

  OPWRIGHT_MATH_INLINE float cos() const {
    const float s = sin_r(), c = cos_r();
    return flip_sign(odd() ? s : c, (quadrant_ << 30) ^ (quadrant_ << 31));
  }

  OPWRIGHT_MATH_INLINE float tan() const {
    const float z = r_ * r_;
    const float t = r_ + (r_ * z) * polynomial(z, 0.33333153f, 0.13338922f, 0.05340058f,
                                               0.024469795f, 0.0030543879f, 0.009425168f);
    return odd() ? -1.0f / t : t;
  }

 private:
  // Tests the top bit, which is the one a vector blend reads.
  OPWRIGHT_MATH_INLINE bool odd() const { return static_cast<int32_t>(quadrant_ << 31) < 0; }

  OPWRIGHT_MATH_INLINE float sin_r() const {
    const float z = r_ * r_;
    // Adding 0 makes the correction -0 for either zero, so that sin(-0) is -0.
    return r_ + (r_ * z + 0.0f) * polynomial(z, -0.16666654f, 0.008332106f, -0.00019507883f);
  }

  OPWRIGHT_MATH_INLINE float cos_r() const {
    return polynomial(r_ * r_, 1.0f, -0.49999884f, 0.041655708f, -0.0013590859f);
  }

  float r_;
  uint32_t quadrant_;  // n in the low bits.
};

// asin(a) for a <= 1/2, and asin(sqrt((1 - a) / 2)) = acos(a) / 2 above that.
OPWRIGHT_MATH_INLINE float asin_folded(float a) {
  const float z = a > 0.5f ? 0.5f - 0.5f * a : a * a;
  const float root = math::sqrt(z);
  const float s = a > 0.5f ? root : a;
  return s + (s * z) *
                 polynomial(z, 0.16666752f, 0.074953094f, 0.045469154f, 0.024184745f, 0.04215838f);
}

// The angle of the point (x, y) in the first quadrant.
OPWRIGHT_MATH_INLINE float first_quadrant_angle(float y, float x) {
  const bool steep = y > x;
  const float t = (steep ? x : y) / (steep ? y : x);
  const float z = t * t;
  const float angle =
      t + (t * z) * polynomial(z, -0.33333153f, 0.19993767f, -0.14211002f, 0.106657706f,
                               -0.0755167f, 0.043204956f, -0.016363414f, 0.0029195033f);
  return steep ? kHalfPi - angle : angle;
}

}  // namespace opwright::detail

namespace opwright::math {

// These use FastTrig's formulas where they can, so that a large argument does not change the
// results of the other elements in its block.
OPWRIGHT_MATH_INLINE float sin(float x) {
  return detail::ReducedAngle::out_of_range(x) ? __builtin_sinf(x) : detail::ReducedAngle(x).sin();
}

OPWRIGHT_MATH_INLINE float cos(float x) {
  return detail::ReducedAngle::out_of_range(x) ? __builtin_cosf(x) : detail::ReducedAngle(x).cos();
}

OPWRIGHT_MATH_INLINE float tan(float x) {
  return detail::ReducedAngle::out_of_range(x) ? __builtin_tanf(x) : detail::ReducedAngle(x).tan();
}

OPWRIGHT_MATH_INLINE float asin(float x) {
  using namespace detail;
  const float a = abs(x);
  const float p = asin_folded(a);
  return flip_sign(a > 0.5f ? kHalfPi - (2.0f * p - kHalfPiLow) : p, to_bits(x));
}

OPWRIGHT_MATH_INLINE float acos(float x) {
  using namespace detail;
  const float a = abs(x);
  const float p = flip_sign(asin_folded(a), to_bits(x));
  const float outer = 2.0f * p + (x < 0.0f ? 2 * kHalfPi : 0.0f);
  return a > 0.5f ? outer : kHalfPi - p;
}

OPWRIGHT_MATH_INLINE float atan(float x) {
  using namespace detail;
  return flip_sign(first_quadrant_angle(abs(x), 1.0f), to_bits(x));
}

OPWRIGHT_MATH_INLINE float atan2(float y, float x) {
  using namespace detail;
  const float height = abs(y), width = abs(x);
  const float general = first_quadrant_angle(height, width);
  // Two zeros or two infinities have no ratio.
  const float diagonal = height == 0.0f ? 0.0f : kHalfPi / 2;
  const float angle = height == width ? diagonal : general;
  const bool left = static_cast<int32_t>(to_bits(x)) < 0;
  return flip_sign(left ? 2 * kHalfPi - angle : angle, to_bits(y));
}

OPWRIGHT_MATH_INLINE double sin(double x) { return __builtin_sin(x); }
OPWRIGHT_MATH_INLINE double cos(double x) { return __builtin_cos(x); }
OPWRIGHT_MATH_INLINE double tan(double x) { return __builtin_tan(x); }
OPWRIGHT_MATH_INLINE double asin(double x) { return __builtin_asin(x); }
OPWRIGHT_MATH_INLINE double acos(double x) { return __builtin_acos(x); }
OPWRIGHT_MATH_INLINE double atan(double x) { return __builtin_atan(x); }
OPWRIGHT_MATH_INLINE double atan2(double y, double x) { return __builtin_atan2(y, x); }

}  // namespace opwright::math

namespace opwright::detail {

// Branch-free float sin, cos and tan. Once `missed` is nonzero some result was unspecified, and
// the caller must repeat the work with ExactTrig.
struct FastTrig {
  int missed = 0;

  OPWRIGHT_MATH_INLINE float sin(float x) { return reduce(x).sin(); }
  OPWRIGHT_MATH_INLINE float cos(float x) { return reduce(x).cos(); }
  OPWRIGHT_MATH_INLINE float tan(float x) { return reduce(x).tan(); }
  OPWRIGHT_MATH_INLINE double sin(double x) { return math::sin(x); }
  OPWRIGHT_MATH_INLINE double cos(double x) { return math::cos(x); }
  OPWRIGHT_MATH_INLINE double tan(double x) { return math::tan(x); }

 private:
  OPWRIGHT_MATH_INLINE ReducedAngle reduce(float x) {
    missed |= ReducedAngle::out_of_range(x);
    return ReducedAngle(x);
  }
};

// FastTrig's interface, right for every argument. `missed` stays 0.
struct ExactTrig {
  int missed = 0;

  OPWRIGHT_MATH_INLINE float sin(float x) { return math::sin(x); }
  OPWRIGHT_MATH_INLINE float cos(float x) { return math::cos(x); }
  OPWRIGHT_MATH_INLINE float tan(float x) { return math::tan(x); }
  OPWRIGHT_MATH_INLINE double sin(double x) { return math::sin(x); }
  OPWRIGHT_MATH_INLINE double cos(double x) { return math::cos(x); }
  OPWRIGHT_MATH_INLINE double tan(double x) { return math::tan(x); }
};

}  // namespace opwright::detail
