// Conversions, for kernels that take 16-bit floats as they are.
#pragma once

#include "opwright/detail/half.h"
#include "opwright/dtype.h"

namespace opwright {

// Between any two element types, as the op `cast` does it. A loop over it vectorises.
template <typename To, typename From>
OPWRIGHT_MATH_INLINE To convert(From value) {
  return detail::convert_element<To>(value);
}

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
