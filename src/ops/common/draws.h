// What the ops that draw random numbers share.
#pragma once

#include <algorithm>
#include <cmath>

#include "opwright/dtype.h"
#include "opwright/random.h"

namespace opwright::support {

// Numbers are drawn and used this many at a time, while they are in the nearest cache.
inline constexpr int64_t kBlock = 2048;

inline RandomStream stream_for(int seed) {
  return seed == 0 ? RandomStream::next() : RandomStream(seed);
}

// The largest number of this floating dtype that is not above `value`.
inline double rounded_down(double value, DType dtype) {
  if (dtype == DType::float64 || std::isinf(value)) return value;
  const int digits = dtype == DType::float16 ? 11 : dtype == DType::bfloat16 ? 8 : 24;
  const int exponent = std::max(std::ilogb(value), dtype == DType::float16 ? -14 : -126);
  const double spacing = std::ldexp(1.0, exponent - digits + 1);
  return std::floor(value / spacing) * spacing;
}

}  // namespace opwright::support
