// How a formula's kernel takes numbers that its dtype may not hold, and inputs that are absent.
#pragma once

#include <cfloat>

#include "opwright/detail/math_wide.h"
#include "opwright/dtype.h"

namespace opwright::detail {

// What a formula does with a number. A limit beyond every element limits nothing.
enum class UsedAs { value, lower_limit, upper_limit, exponent };

// Throws unless the integer dtype can stand for `value` in that use.
int64_t integer_for(const math::Wide& value, DType dtype, const char* name, UsedAs use);

template <typename T, typename Value>
T attribute_as(const Value& value, [[maybe_unused]] const char* name = "",
               [[maybe_unused]] UsedAs use = UsedAs::value) {
  if constexpr (!std::is_floating_point_v<T>) {
    return static_cast<T>(integer_for(math::Wide(value), dtype_of<T>, name, use));
  } else if constexpr (std::is_same_v<Value, Scalar>) {
    return value.template to<T>();
  } else {
    return static_cast<T>(value);
  }
}

// A type in which elements of T compare with any number exactly.
template <typename T>
using Comparand = std::conditional_t<std::is_same_v<T, int64_t>, long double,
                                     std::conditional_t<std::is_integral_v<T>, double, T>>;

// Whether float would overflow, or lose digits to underflow.
inline bool is_beyond_float(double value) {
  const double size = __builtin_fabs(value);
  return size > FLT_MAX ? size <= DBL_MAX : size < FLT_MIN && size != 0;
}

template <typename T, typename... Numbers>
bool needs_double(Numbers... numbers) {
  return std::is_same_v<T, float> && (is_beyond_float(numbers) || ...);
}

[[noreturn]] void refuse_absent(const char* input);

}  // namespace opwright::detail
