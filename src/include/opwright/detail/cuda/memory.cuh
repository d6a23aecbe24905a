// A thread's loads and stores: 16 bytes at a time where the address allows, converted in registers.
#pragma once

#include "opwright/cuda.cuh"
#include "opwright/detail/half.h"

#define OPWRIGHT_DEVICE __device__ __forceinline__
// For what is rare, so that a kernel holds one copy of it.
#define OPWRIGHT_DEVICE_CALL static __device__ __attribute__((noinline))

namespace opwright::detail::cuda {

template <typename T, int kLanes>
struct Pack {
  T at[kLanes];
};

template <typename T, int kLanes>
struct alignas(sizeof(T) * kLanes < 16 ? sizeof(T) * kLanes : 16) AlignedPack {
  Pack<T, kLanes> pack;
};

template <typename T>
OPWRIGHT_DEVICE T smaller(T a, T b) {
  return a < b ? a : b;
}

template <typename T>
OPWRIGHT_DEVICE T load_one(uintptr_t address, DType dtype) {
  // Another library's bools may be any byte.
  if (dtype == DType::boolean) return *reinterpret_cast<const uint8_t*>(address) != 0;
#define OPWRIGHT_ROW(id, name, From, ...) \
  if (dtype == DType::id) return convert_element<T>(*reinterpret_cast<const From*>(address));
  OPWRIGHT_DTYPE_TABLE(OPWRIGHT_ROW)
#undef OPWRIGHT_ROW
  return 0;
}

template <typename T>
OPWRIGHT_DEVICE_CALL T load_any(uintptr_t address, DType dtype) {
  return load_one<T>(address, dtype);
}

template <typename T>
OPWRIGHT_DEVICE_CALL void store_any(uintptr_t address, DType dtype, T value) {
#define OPWRIGHT_ROW(id, name, To, ...) \
  if (dtype == DType::id) *reinterpret_cast<To*>(address) = convert_element<To>(value);
  OPWRIGHT_DTYPE_TABLE(OPWRIGHT_ROW)
#undef OPWRIGHT_ROW
}

template <typename T, int kLanes>
OPWRIGHT_DEVICE bool is_whole_pack(uintptr_t address, int64_t step, int count) {
  return count == kLanes && step == sizeof(T) && address % alignof(AlignedPack<T, kLanes>) == 0;
}

// Lanes from `count` on repeat the last element.
template <typename T, int kLanes>
OPWRIGHT_DEVICE Pack<T, kLanes> load_pack(uintptr_t address, int64_t step, int count) {
  if (is_whole_pack<T, kLanes>(address, step, count)) {
    const AlignedPack<T, kLanes> whole = *reinterpret_cast<const AlignedPack<T, kLanes>*>(address);
    return whole.pack;
  }
  Pack<T, kLanes> pack;
#pragma unroll
  for (int lane = 0; lane < kLanes; ++lane) {
    pack.at[lane] = *reinterpret_cast<const T*>(address);
    if (lane + 1 < count) address += step;
  }
  return pack;
}

template <typename T, int kLanes>
OPWRIGHT_DEVICE void store_pack(uintptr_t address, int64_t step, int count, Pack<T, kLanes> pack) {
  if (is_whole_pack<T, kLanes>(address, step, count)) {
    *reinterpret_cast<AlignedPack<T, kLanes>*>(address) = {pack};
    return;
  }
#pragma unroll
  for (int lane = 0; lane < kLanes; ++lane) {
    if (lane < count) *reinterpret_cast<T*>(address + lane * step) = pack.at[lane];
  }
}

template <typename T>
OPWRIGHT_DEVICE bool is_narrow_float(DType dtype) {
  return std::is_same_v<T, float> && (dtype == DType::float16 || dtype == DType::bfloat16);
}

// Whether the three functions below take this dtype. The others go through `load_any`.
template <typename T>
OPWRIGHT_DEVICE bool is_quick(DType dtype) {
  return (dtype == dtype_of<T> && !std::is_same_v<T, bool>) || is_narrow_float<T>(dtype);
}

// 16-bit floats stay packed until `widen`, so that all of a thread's loads are in flight together.
template <typename T, int kLanes>
OPWRIGHT_DEVICE Pack<T, kLanes> load_quickly(uintptr_t address, int64_t step, int count,
                                             DType dtype) {
  if constexpr (std::is_same_v<T, float>) {
    if (dtype != DType::float32) {
      const auto narrow = load_pack<uint16_t, kLanes>(address, step, count);
      Pack<float, kLanes> pack{};
#pragma unroll
      for (int i = 0; i < kLanes / 2; ++i) {
        pack.at[i] = from_bits(narrow.at[2 * i] | uint32_t{narrow.at[2 * i + 1]} << 16);
      }
      return pack;
    }
  }
  return load_pack<T, kLanes>(address, step, count);
}

template <typename T, int kLanes>
OPWRIGHT_DEVICE void widen(Pack<T, kLanes>& pack, DType dtype) {
  if constexpr (std::is_same_v<T, float>) {
    if (!is_narrow_float<T>(dtype)) return;
#pragma unroll
    for (int lane = kLanes - 1; lane >= 0; --lane) {
      const auto bits = static_cast<uint16_t>(to_bits(pack.at[lane / 2]) >> lane % 2 * 16);
      pack.at[lane] = dtype == DType::float16 ? to_float(float16{bits}) : to_float(bfloat16{bits});
    }
  }
}

template <typename T, int kLanes>
OPWRIGHT_DEVICE void store(uintptr_t address, int64_t step, int count, DType dtype,
                           const Pack<T, kLanes>& pack) {
  if (dtype == dtype_of<T>) return store_pack(address, step, count, pack);
  if constexpr (std::is_same_v<T, float>) {
    if (is_narrow_float<T>(dtype)) {
      Pack<uint16_t, kLanes> narrow;
#pragma unroll
      for (int lane = 0; lane < kLanes; ++lane) {
        const float value = pack.at[lane];
        narrow.at[lane] =
            dtype == DType::float16 ? to_float16(value).bits : to_bfloat16(value).bits;
      }
      return store_pack(address, step, count, narrow);
    }
  }
#pragma unroll
  for (int lane = 0; lane < kLanes; ++lane) {
    if (lane < count) store_any(address + lane * step, dtype, pack.at[lane]);
  }
}

// Gives the remainder. A GPU divides 64-bit numbers many times as slowly.
OPWRIGHT_DEVICE int64_t divide(int64_t& number, int64_t by) {
  const int64_t quotient = (number | by) >> 32 ? number / by : uint32_t(number) / uint32_t(by);
  const int64_t remainder = number - quotient * by;
  number = quotient;
  return remainder;
}

}  // namespace opwright::detail::cuda
