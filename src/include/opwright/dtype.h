// Element types.
#pragma once

#include <cstddef>
#include <cstdint>

namespace opwright {

enum class DType : uint8_t {
  undefined,
  boolean,
  uint8,
  int32,
  int64,
  float16,
  bfloat16,
  float32,
  float64,
};

// The 16-bit floats are storage only. Arithmetic on them runs in float32.
struct float16 {
  uint16_t bits;
};
struct bfloat16 {
  uint16_t bits;
};

template <typename T>
inline constexpr DType dtype_of = DType::undefined;
template <>
inline constexpr DType dtype_of<bool> = DType::boolean;
template <>
inline constexpr DType dtype_of<uint8_t> = DType::uint8;
template <>
inline constexpr DType dtype_of<int32_t> = DType::int32;
template <>
inline constexpr DType dtype_of<int64_t> = DType::int64;
template <>
inline constexpr DType dtype_of<float16> = DType::float16;
template <>
inline constexpr DType dtype_of<bfloat16> = DType::bfloat16;
template <>
inline constexpr DType dtype_of<float> = DType::float32;
template <>
inline constexpr DType dtype_of<double> = DType::float64;

constexpr bool is_floating(DType dtype) { return dtype >= DType::float16; }
constexpr bool is_integer(DType dtype) { return dtype >= DType::uint8 && dtype <= DType::int64; }
constexpr bool is_16bit(DType dtype) { return dtype == DType::float16 || dtype == DType::bfloat16; }

// The dtype that arithmetic on `dtype` runs in.
constexpr DType widened(DType dtype) { return is_16bit(dtype) ? DType::float32 : dtype; }

// The dtype of a result that mixes `a` and `b`. An undefined one gives way to the other.
constexpr DType promote(DType a, DType b) {
  if (a != b && is_16bit(a) && is_16bit(b)) return DType::float32;
  return a > b ? a : b;
}

constexpr size_t size_of(DType dtype) {
  // One hexadecimal digit for each dtype, the first at the right.
  return (0x842284110u >> (4 * static_cast<int>(dtype))) & 0xf;
}

const char* name_of(DType dtype);

namespace detail {
inline constexpr size_t kDTypeCount = static_cast<size_t>(DType::float64) + 1;
}

}  // namespace opwright
