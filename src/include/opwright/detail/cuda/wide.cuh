// A GPU has no long double, so it keeps a double's exponent apart where math::Wide would serve.
#pragma once

#include "opwright/detail/cuda/memory.cuh"
#include "opwright/detail/formula_arguments.h"

namespace opwright::math {

// fraction * 2^exponent
struct DeviceWide {
  DeviceWide() = default;
  template <typename T, typename = std::enable_if_t<std::is_arithmetic_v<T>>>
  OPWRIGHT_DEVICE DeviceWide(T value) : DeviceWide(value, 0) {}
  __device__ __attribute__((noinline)) DeviceWide(double factor, double power) : fraction(factor) {
    int own = 0;
    if (is_ordinary()) fraction = ::frexp(factor, &own), exponent = power + own;
  }

  OPWRIGHT_DEVICE bool is_ordinary() const { return fraction != 0 && math::isfinite(fraction); }
  // Whether a double would lose it.
  OPWRIGHT_DEVICE bool is_huge() const { return exponent > 1000; }
  OPWRIGHT_DEVICE bool is_tiny() const { return exponent < -1000; }
  // In units of 2^unit.
  __device__ __attribute__((noinline)) double value(double unit = 0) const {
    return ::ldexp(fraction, static_cast<int>(::fmin(::fmax(exponent - unit, -4e3), 4e3)));
  }
  template <typename T, typename = std::enable_if_t<std::is_floating_point_v<T>>>
  OPWRIGHT_DEVICE explicit operator T() const {
    return static_cast<T>(value());
  }

  double fraction = 0;
  double exponent = 0;
};

#define OPWRIGHT_WIDE(Result, head, ...) \
  OPWRIGHT_DEVICE Result head { return __VA_ARGS__; }
#define OPWRIGHT_UNARY(name, ...) OPWRIGHT_WIDE(DeviceWide, name(DeviceWide x), __VA_ARGS__)
#define OPWRIGHT_BINARY(Result, name, ...) \
  OPWRIGHT_WIDE(Result, name(DeviceWide x, DeviceWide y), __VA_ARGS__)

// The exponent of the larger.
OPWRIGHT_BINARY(double, common_unit,
                !x.is_ordinary()   ? y.exponent
                : !y.is_ordinary() ? x.exponent
                                   : ::fmax(x.exponent, y.exponent))

OPWRIGHT_UNARY(operator-, {-x.fraction, x.exponent})
OPWRIGHT_BINARY(DeviceWide, operator+,
                {x.value(common_unit(x, y)) + y.value(common_unit(x, y)), common_unit(x, y)})
OPWRIGHT_BINARY(DeviceWide, operator-, x + -y)
OPWRIGHT_BINARY(DeviceWide, operator*, {x.fraction * y.fraction, x.exponent + y.exponent})
OPWRIGHT_BINARY(DeviceWide, operator/, {x.fraction / y.fraction, x.exponent - y.exponent})
OPWRIGHT_BINARY(bool, operator<, x.value(common_unit(x, y)) < y.value(common_unit(x, y)))
OPWRIGHT_BINARY(bool, operator==, x.fraction == y.fraction && x.exponent == y.exponent)
OPWRIGHT_BINARY(bool, operator>, y < x)
OPWRIGHT_BINARY(bool, operator<=, x < y || x == y)
OPWRIGHT_BINARY(bool, operator>=, y <= x)
OPWRIGHT_BINARY(bool, operator!=, !(x == y))

OPWRIGHT_WIDE(bool, isnan(DeviceWide x), math::isnan(x.fraction))
OPWRIGHT_WIDE(bool, isinf(DeviceWide x), math::isinf(x.fraction))
OPWRIGHT_WIDE(bool, isfinite(DeviceWide x), math::isfinite(x.fraction))
OPWRIGHT_BINARY(DeviceWide, minimum, isnan(x) || x < y ? x : y)
OPWRIGHT_BINARY(DeviceWide, maximum, isnan(x) || x > y ? x : y)
OPWRIGHT_UNARY(abs, {math::abs(x.fraction), x.exponent})
OPWRIGHT_UNARY(sign, math::sign(x.fraction))

#define OPWRIGHT_KEEPING(test, name) OPWRIGHT_UNARY(name, x.test() ? x : math::name(x.value()))
OPWRIGHT_KEEPING(is_huge, floor)
OPWRIGHT_KEEPING(is_huge, ceil)
OPWRIGHT_KEEPING(is_huge, trunc)
OPWRIGHT_KEEPING(is_huge, round)
OPWRIGHT_KEEPING(is_tiny, sin)
OPWRIGHT_KEEPING(is_tiny, tan)
OPWRIGHT_KEEPING(is_tiny, asin)
OPWRIGHT_KEEPING(is_tiny, atan)
OPWRIGHT_KEEPING(is_tiny, tanh)
OPWRIGHT_KEEPING(is_tiny, atanh)
#undef OPWRIGHT_KEEPING
OPWRIGHT_UNARY(cos, math::cos(x.value()))
OPWRIGHT_UNARY(acos, math::acos(x.value()))
OPWRIGHT_UNARY(erf, math::erf(x.value()))
OPWRIGHT_BINARY(DeviceWide, atan2,
                math::atan2(x.value(common_unit(x, y)), y.value(common_unit(x, y))))

OPWRIGHT_DEVICE DeviceWide sqrt(DeviceWide x) {
  const double half = math::floor(x.exponent / 2);
  return {math::sqrt(x.value(2 * half)), half};
}

OPWRIGHT_DEVICE_CALL DeviceWide exp(DeviceWide x) {
  const double value = x.value();
  if (!(math::abs(value) > 700) || math::isinf(value)) return math::exp(value);
  const double twos = math::round(value * 0x1.71547652b82fep0);
  const double rest =
      ::fma(twos, -0x1.abc9e3b39803fp-56, ::fma(twos, -0x1.62e42fefa39efp-1, value));
  return {math::abs(rest) < 1 ? math::exp(rest) : 1, twos};
}

OPWRIGHT_DEVICE_CALL DeviceWide log(DeviceWide x) {
  const double unit = x.is_huge() || x.is_tiny() ? x.exponent : 0;
  return math::log(x.value(unit)) + unit * 0x1.62e42fefa39efp-1;
}

OPWRIGHT_DEVICE DeviceWide pow(DeviceWide x, DeviceWide y) {
  const double power = y.value(), plain = math::pow(x.value(), power);
  const DeviceWide result(plain);
  const bool serves = result.is_ordinary() && !result.is_tiny() && !x.is_tiny();
  if (serves || !x.is_ordinary() || !math::isfinite(power)) return result;
  return math::pow(math::sign(x.fraction), power) * exp(y * log(abs(x)));
}

OPWRIGHT_DEVICE DeviceWide erfc(DeviceWide x) {
  const double value = x.value(), t = 0.5 / (value * value);
  if (!(value > 26)) return math::erfc(value);
  const double series = 1 - t * (1 - 3 * t * (1 - 5 * t * (1 - 7 * t * (1 - 9 * t))));
  return exp(-x * x) / x * (series * 0.5641895835477563);
}

OPWRIGHT_UNARY(rsqrt, 1 / sqrt(x))
OPWRIGHT_UNARY(expm1, x.is_tiny() ? x : x > 50 ? exp(x) : math::expm1(x.value()))
OPWRIGHT_UNARY(log1p, x.is_tiny() ? x : x.is_huge() ? log(x) : math::log1p(x.value()))
OPWRIGHT_UNARY(log2, log(x) * 1.4426950408889634)
OPWRIGHT_UNARY(log10, log(x) * 0.4342944819032518)
OPWRIGHT_UNARY(sigmoid, (x < 0 ? exp(x) : 1) / (1 + exp(-abs(x))))
OPWRIGHT_UNARY(paired_sigmoid, sigmoid(x))
OPWRIGHT_UNARY(normal_cdf, erfc(x * -0.7071067811865476) / 2)
OPWRIGHT_UNARY(normal_pdf, exp(x* x / -2) * 0.3989422804014327)
OPWRIGHT_UNARY(sinh, (expm1(x) - expm1(-x)) / 2)
OPWRIGHT_UNARY(cosh, (exp(x) + exp(-x)) / 2)
OPWRIGHT_UNARY(asinh, x.is_huge()   ? sign(x) * log(2 * abs(x))
                      : x.is_tiny() ? x
                                    : math::asinh(x.value()))
OPWRIGHT_UNARY(acosh, x.is_huge() ? log(2 * x) : math::acosh(x.value()))

#undef OPWRIGHT_BINARY
#undef OPWRIGHT_UNARY
#undef OPWRIGHT_WIDE

}  // namespace opwright::math

namespace opwright::detail::cuda {

// Any number, as far as its order among int64s goes: twice its floor, and one more if it is not
// whole.
class Threshold {
 public:
  OPWRIGHT_MATH_INLINE Threshold(int64_t value) : twice_(__int128{value} * 2) {}
  Threshold(long double value) : is_nan_(value != value) {
    const long double limited = __builtin_fminl(__builtin_fmaxl(value, -0x1p64L), 0x1p64L);
    twice_ = static_cast<__int128>(__builtin_floorl(limited)) +
             static_cast<__int128>(__builtin_ceill(limited));
  }

#define OPWRIGHT_COMPARISON(sign, with_nan)                             \
  friend OPWRIGHT_DEVICE bool operator sign(Threshold a, Threshold b) { \
    return a.is_nan_ || b.is_nan_ ? with_nan : a.twice_ sign b.twice_;  \
  }
  OPWRIGHT_COMPARISON(<, false)
  OPWRIGHT_COMPARISON(<=, false)
  OPWRIGHT_COMPARISON(>, false)
  OPWRIGHT_COMPARISON(>=, false)
  OPWRIGHT_COMPARISON(==, false)
  OPWRIGHT_COMPARISON(!=, true)
#undef OPWRIGHT_COMPARISON

 private:
  __int128 twice_;
  bool is_nan_ = false;
};

template <typename T>
using Comparand = std::conditional_t<std::is_same_v<T, int64_t>, Threshold, detail::Comparand<T>>;

}  // namespace opwright::detail::cuda
