// Conversion of one element, for kernels that take 16-bit floats as they are.
#pragma once

#include "opwright/detail/half.h"

namespace opwright {

// Between any two element types, as the op `cast` does it. A loop over it vectorises.
template <typename To, typename From>
OPWRIGHT_MATH_INLINE To convert(From value) {
  return detail::convert_element<To>(value);
}

}  // namespace opwright
