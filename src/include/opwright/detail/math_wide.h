// A slow number that does not overflow, for the rare elements of a formula that need one. It also
// holds every int64, and so serves for arithmetic on integer attributes.
#pragma once

#include <type_traits>

#include "opwright/scalar.h"

namespace opwright::math {

// factor * e^scale. Only exponentials and powers give a scale.
struct Wide {
  Wide() = default;
  template <typename T, typename = std::enable_if_t<std::is_arithmetic_v<T>>>
  Wide(T value) : factor(value) {}
  explicit Wide(Scalar value)
      : Wide(value.is_floating() ? Wide(value.to<double>()) : Wide(value.to<int64_t>())) {}
  Wide(long double factor, long double scale) : factor(factor), scale(scale) {}

  long double value() const;
  template <typename T, typename = std::enable_if_t<std::is_floating_point_v<T>>>
  explicit operator T() const {
    return static_cast<T>(value());
  }

  long double factor = 0;
  long double scale = 0;
};

Wide operator-(const Wide& x);
Wide operator+(const Wide& x, const Wide& y);
Wide operator-(const Wide& x, const Wide& y);
Wide operator*(const Wide& x, const Wide& y);
Wide operator/(const Wide& x, const Wide& y);
bool operator<(const Wide& x, const Wide& y);
bool operator==(const Wide& x, const Wide& y);
inline bool operator>(const Wide& x, const Wide& y) { return y < x; }
inline bool operator<=(const Wide& x, const Wide& y) { return x < y || x == y; }
inline bool operator>=(const Wide& x, const Wide& y) { return y <= x; }
inline bool operator!=(const Wide& x, const Wide& y) { return !(x == y); }

bool isnan(const Wide& x);
bool isinf(const Wide& x);
bool isfinite(const Wide& x);

using WideFunction = Wide(const Wide& x);
WideFunction abs, sign, floor, ceil, trunc, round, sqrt, rsqrt;
WideFunction exp, expm1, sigmoid, log, log1p, log2, log10, erf, erfc, normal_cdf, normal_pdf;
WideFunction sin, cos, tan, asin, acos, atan, sinh, cosh, tanh, asinh, acosh, atanh;

Wide minimum(const Wide& x, const Wide& y);
Wide maximum(const Wide& x, const Wide& y);
Wide pow(const Wide& x, const Wide& y);
Wide atan2(const Wide& y, const Wide& x);

inline Wide paired_sigmoid(const Wide& x) { return sigmoid(x); }

}  // namespace opwright::math
