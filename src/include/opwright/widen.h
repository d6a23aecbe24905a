// For kernels that take float16 and bfloat16 as they are, and convert a stretch at a time.
#pragma once

#include <cstdint>
#include <type_traits>

#include "opwright/dtype.h"

namespace opwright {

// The type that arithmetic on T runs in.
template <typename T>
using Widened = std::conditional_t<is_16bit(dtype_of<T>), float, T>;

// Each converts `count` elements on this thread, or for float and double copies them. Those of type
// T lie `step` apart.
template <typename T>
void widen(const T* from, int64_t count, Widened<T>* to, int64_t step = 1);
template <typename T>
void narrow(const Widened<T>* from, int64_t count, T* to, int64_t step = 1);

}  // namespace opwright
