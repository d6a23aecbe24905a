// Conversions between float32 and the 16-bit floats, without branches so that loops vectorise.
#pragma once

#include "opwright/detail/math_basic.h"
#include "opwright/dtype.h"
#include "opwright/scalar.h"

namespace opwright::detail {

OPWRIGHT_MATH_INLINE float to_float(bfloat16 value) {
  return bit_cast<float>(uint32_t{value.bits} << 16);
}

OPWRIGHT_MATH_INLINE float to_float(float16 value) {
#ifdef __CUDA_ARCH__
  float result;
  asm("cvt.f32.f16 %0, %1;" : "=f"(result) : "h"(value.bits));
  return result;
#else
  const uint32_t sign = (value.bits & 0x8000u) << 16;
  const uint32_t magnitude = value.bits & 0x7fffu;
  const uint32_t normal = (magnitude << 13) + (112u << 23);
  const uint32_t special = (magnitude << 13) | 0x7f800000u;
  const auto subnormal = bit_cast<uint32_t>(static_cast<int32_t>(magnitude) * 0x1p-24f);
  const uint32_t bits = magnitude >= 0x7c00 ? special : magnitude < 0x0400 ? subnormal : normal;
  return bit_cast<float>(sign | bits);
#endif
}

OPWRIGHT_MATH_INLINE bfloat16 to_bfloat16(float value) {
  const auto bits = bit_cast<uint32_t>(value);
  const uint32_t nearest_even = (bits + 0x7fff + ((bits >> 16) & 1)) >> 16;
  return {static_cast<uint16_t>(value != value ? 0x7fc0 : nearest_even)};
}

OPWRIGHT_MATH_INLINE float16 to_float16(float value) {
#ifdef __CUDA_ARCH__
  float16 result;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(result.bits) : "f"(value));
  return result;
#else
  const auto bits = bit_cast<uint32_t>(value);
  const uint32_t magnitude = bits & 0x7fffffffu;
  const uint32_t normal = (magnitude - (112u << 23) + 0xfff + ((magnitude >> 13) & 1)) >> 13;
  // Floats just above one half are spaced like float16's subnormals, so the addition rounds.
  const uint32_t subnormal = bit_cast<uint32_t>(bit_cast<float>(magnitude) + 0.5f) - 0x3f000000u;
  const uint32_t special = magnitude > 0x7f800000u ? 0x7e00 : 0x7c00;
  const uint32_t result = magnitude >= 0x47800000u  ? special
                          : magnitude < 0x38800000u ? subnormal
                                                    : normal;
  return {static_cast<uint16_t>(((bits >> 16) & 0x8000u) | result)};
#endif
}

// Rounds to odd, so that rounding again to 16 bits gives what rounding once would.
OPWRIGHT_MATH_INLINE float narrow_to_odd(double value) {
  const auto nearest = static_cast<float>(value);
  const uint32_t overshot = math::abs(nearest) > math::abs(value);
  const uint32_t inexact = nearest != value;
  return bit_cast<float>((bit_cast<uint32_t>(nearest) - overshot) | inexact);
}

template <typename T>
inline constexpr bool is_half = std::is_same_v<T, float16> || std::is_same_v<T, bfloat16>;

// Any element type to any other.
template <typename To, typename From>
OPWRIGHT_MATH_INLINE To convert_element(From value) {
  if constexpr (std::is_same_v<To, From>) {
    return value;
  } else if constexpr (is_half<From>) {
    return convert_element<To>(to_float(value));
  } else if constexpr (is_half<To> && !std::is_same_v<From, float>) {
    return convert_element<To>(narrow_to_odd(static_cast<double>(value)));
  } else if constexpr (std::is_same_v<To, float16>) {
    return to_float16(value);
  } else if constexpr (std::is_same_v<To, bfloat16>) {
    return to_bfloat16(value);
  } else {
    return convert_number<To>(value);
  }
}

}  // namespace opwright::detail
