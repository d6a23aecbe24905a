#include "opwright/detail/math_wide.h"

#include <cmath>
#include <utility>

namespace opwright::math {
namespace {

constexpr long double kPi = 3.14159265358979323846264338327950288L;
// From here on, e^-x is lost beside 1.
constexpr long double kLarge = 50;

// Whether the scale has any effect on it.
bool is_ordinary(const Wide& x) { return x.factor != 0 && std::isfinite(x.factor); }

// Both factors on one scale: that of the larger number.
std::pair<Wide, Wide> aligned(const Wide& x, const Wide& y) {
  if (!is_ordinary(x)) return {{x.factor, y.scale}, y};
  if (!is_ordinary(y)) return {x, {y.factor, x.scale}};
  const long double scale = std::fmax(x.scale, y.scale);
  return {{Wide(x.factor, x.scale - scale).value(), scale},
          {Wide(y.factor, y.scale - scale).value(), scale}};
}

// For a function that leaves a huge number as it is.
Wide rounded(const Wide& x, long double (*function)(long double)) {
  return std::isinf(x.value()) ? x : function(x.value());
}

// For a function that leaves a tiny number as it is.
Wide through_origin(const Wide& x, long double (*function)(long double)) {
  return x.value() == 0 ? x : function(x.value());
}

Wide whole_power(Wide base, int exponent) {
  Wide result = 1;
  for (; exponent; exponent /= 2, base = base * base) {
    if (exponent % 2) result = result * base;
  }
  return result;
}

}  // namespace

long double Wide::value() const {
  if (scale == 0 || !is_ordinary(*this)) return factor;
  const long double half = std::exp(scale / 2);
  return factor * half * half;
}

Wide operator-(const Wide& x) { return {-x.factor, x.scale}; }
Wide operator+(const Wide& x, const Wide& y) {
  const auto [a, b] = aligned(x, y);
  return {a.factor + b.factor, a.scale};
}
Wide operator-(const Wide& x, const Wide& y) { return x + -y; }
Wide operator*(const Wide& x, const Wide& y) { return {x.factor * y.factor, x.scale + y.scale}; }
Wide operator/(const Wide& x, const Wide& y) { return {x.factor / y.factor, x.scale - y.scale}; }
bool operator<(const Wide& x, const Wide& y) {
  const auto [a, b] = aligned(x, y);
  return a.factor < b.factor;
}
bool operator==(const Wide& x, const Wide& y) {
  const auto [a, b] = aligned(x, y);
  return a.factor == b.factor;
}

bool isnan(const Wide& x) { return std::isnan(x.factor); }
bool isinf(const Wide& x) { return std::isinf(x.factor); }
bool isfinite(const Wide& x) { return std::isfinite(x.factor); }

Wide abs(const Wide& x) { return {std::fabs(x.factor), x.scale}; }
Wide sign(const Wide& x) { return (x.factor > 0) - (x.factor < 0); }
Wide floor(const Wide& x) { return rounded(x, floorl); }
Wide ceil(const Wide& x) { return rounded(x, ceill); }
Wide trunc(const Wide& x) { return rounded(x, truncl); }
Wide round(const Wide& x) { return rounded(x, rintl); }
Wide minimum(const Wide& x, const Wide& y) { return isnan(x) || x < y ? x : y; }
Wide maximum(const Wide& x, const Wide& y) { return isnan(x) || x > y ? x : y; }

Wide sqrt(const Wide& x) { return {std::sqrt(x.factor), x.scale / 2}; }
Wide rsqrt(const Wide& x) { return 1 / sqrt(x); }

Wide pow(const Wide& x, const Wide& y) {
  const long double exponent = y.value();
  // Integer results must be exact.
  const bool is_whole = exponent >= 0 && exponent <= 64 && exponent == std::trunc(exponent);
  const Wide plain = is_whole       ? whole_power(x, static_cast<int>(exponent))
                     : x.scale == 0 ? std::pow(x.factor, exponent)
                                    : 0;
  if (is_ordinary(plain)) return plain;
  if (!is_ordinary(x) || !std::isfinite(exponent)) return std::pow(x.value(), exponent);
  return std::pow(sign(x).factor, exponent) * exp(y * log(abs(x)));
}

Wide exp(const Wide& x) {
  const long double value = x.value();
  return std::isfinite(value) && std::fabs(value) > kLarge ? Wide(1, value) : std::exp(value);
}
Wide expm1(const Wide& x) { return x.value() > kLarge ? exp(x) : through_origin(x, expm1l); }
Wide sigmoid(const Wide& x) { return x.factor < 0 ? exp(x) / (1 + exp(x)) : 1 / (1 + exp(-x)); }
Wide log(const Wide& x) { return std::log(x.factor) + x.scale; }
Wide log1p(const Wide& x) { return std::isinf(x.value()) ? log(x) : through_origin(x, log1pl); }
Wide log2(const Wide& x) { return log(x) / std::log(2.0L); }
Wide log10(const Wide& x) { return log(x) / std::log(10.0L); }

Wide erf(const Wide& x) { return std::erf(x.value()); }
Wide erfc(const Wide& x) {
  const long double value = x.value();
  if (!(value > 100)) return std::erfc(value);
  const long double t = 0.5L / (value * value);
  const long double series = 1 - t * (1 - 3 * t * (1 - 5 * t * (1 - 7 * t)));
  return exp(-x * x) / x * (series / std::sqrt(kPi));
}
Wide normal_cdf(const Wide& x) { return erfc(x * -std::sqrt(0.5L)) / 2; }
Wide normal_pdf(const Wide& x) { return exp(x * x / -2) / std::sqrt(2 * kPi); }

Wide sin(const Wide& x) { return through_origin(x, sinl); }
Wide cos(const Wide& x) { return std::cos(x.value()); }
Wide tan(const Wide& x) { return through_origin(x, tanl); }
Wide asin(const Wide& x) { return through_origin(x, asinl); }
Wide acos(const Wide& x) { return std::acos(x.value()); }
Wide atan(const Wide& x) { return through_origin(x, atanl); }
Wide atan2(const Wide& y, const Wide& x) {
  const auto [a, b] = aligned(y, x);
  return std::atan2(a.factor, b.factor);
}

Wide sinh(const Wide& x) { return (expm1(x) - expm1(-x)) / 2; }
Wide cosh(const Wide& x) { return (exp(x) + exp(-x)) / 2; }
Wide tanh(const Wide& x) { return through_origin(x, tanhl); }
Wide asinh(const Wide& x) {
  return std::isinf(x.value()) ? sign(x) * log(2 * abs(x)) : through_origin(x, asinhl);
}
Wide acosh(const Wide& x) { return std::isinf(x.value()) ? log(2 * x) : std::acosh(x.value()); }
Wide atanh(const Wide& x) { return through_origin(x, atanhl); }

}  // namespace opwright::math
