#include "ops/common/numbers.h"

#include <cmath>

namespace opwright::support {
namespace {

// The least magnitude that rounds to infinity: half a step above the largest finite number.
double overflow_threshold(DType dtype) {
  if (dtype == DType::float16) return 0x1p16 - 0x1p4;
  if (dtype == DType::bfloat16) return 0x1p128 - 0x1p119;
  return dtype == DType::float32 ? 0x1p128 - 0x1p103 : HUGE_VAL;
}

bool is_in_range(Scalar value, DType dtype) {
  const double real = value.to<double>();
  if (is_floating(dtype)) return !std::isfinite(real) || std::abs(real) < overflow_threshold(dtype);
  if (!is_integer(dtype) || (dtype == DType::int64 && !value.is_floating())) return true;
  return real >= detail::lowest_of(dtype) && real < detail::highest_of(dtype) + 1.0;
}

}  // namespace

void expect_fits(const char* argument, Scalar value, DType dtype) {
  const double real = value.to<double>();
  if (!is_in_range(value, dtype)) {
    const std::string number =
        value.is_floating() ? detail::join(real) : detail::join(value.to<int64_t>());
    throw ValueError(argument, " is ", number, ", which does not fit ", dtype,
                     "; use a dtype that holds it");
  }
  if (is_integer(dtype) && real != std::trunc(real)) {
    throw ValueError(argument, " is ", real, ", whose fraction does not fit ", dtype,
                     "; round it, or use a floating dtype");
  }
}

void expect_factor(const char* argument, double value, DType dtype) {
  expect_fits(argument, value, widened(dtype));
  if (widened(dtype) == DType::float32 && value != 0 && static_cast<float>(value) == 0) {
    throw ValueError(argument, " is ", value, ", which is zero in float32; use float64");
  }
}

}  // namespace opwright::support
