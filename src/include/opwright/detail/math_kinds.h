// Tells the kinds of number apart, for element functions that are templates.
#pragma once

#include "opwright/detail/math_basic.h"

// For math::Wide and math::DeviceWide alike, of which each serves on one side only.
#ifdef __NVCC__
#define OPWRIGHT_FOR_WIDE _Pragma("nv_exec_check_disable") template <class W>
#else
#define OPWRIGHT_FOR_WIDE template <class W>
#endif

// A function of a wide `x`, which is `in_double` wherever a double's range serves.
#define OPWRIGHT_OF_WIDE(name, ...)                                           \
  OPWRIGHT_FOR_WIDE OPWRIGHT_MATH_INLINE detail::IfWide<W> name(const W& x) { \
    const W in_double = name(double(x));                                      \
    [[maybe_unused]] const bool is_tiny = abs(x) < 1e-100;                    \
    return __VA_ARGS__;                                                       \
  }

// For a function with branches or loops, which no vector loop gains from having in line.
#ifdef __CUDACC__
#define OPWRIGHT_MATH_CALL __host__ __device__ __attribute__((noinline)) inline
#else
#define OPWRIGHT_MATH_CALL [[gnu::noinline]] inline
#endif

namespace opwright::detail {

template <class T>
using IfFloating = std::enable_if_t<std::is_floating_point_v<T>, T>;
template <class W>
using IfWide = std::enable_if_t<std::is_class_v<W>, W>;

inline constexpr double kNan = __builtin_nan("");

}  // namespace opwright::detail
