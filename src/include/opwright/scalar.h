// A number that remembers whether it was a bool, an integer or a float.
#pragma once

#include <cstdint>
#include <type_traits>

#include "opwright/detail/host_device.h"

namespace opwright {

namespace detail {

// A static_cast that is defined for every value: a float that no integer holds gives the lowest.
template <typename To, typename From>
OPWRIGHT_MATH_INLINE To convert_number(From value) {
  if constexpr (std::is_floating_point_v<From> && std::is_integral_v<To> &&
                !std::is_same_v<To, bool>) {
    using Wide = std::conditional_t<sizeof(To) == 8, int64_t, int32_t>;
    constexpr From lowest = sizeof(To) == 8 ? -0x1p63 : -0x1p31;
    return static_cast<To>(static_cast<Wide>(value >= lowest && value < -lowest ? value : lowest));
  } else {
    return static_cast<To>(value);
  }
}

}  // namespace detail

class Scalar {
 public:
  Scalar() = default;
  template <typename T, typename = std::enable_if_t<std::is_arithmetic_v<T>>>
  Scalar(T value)
      : real_(static_cast<double>(value)),
        integer_(detail::convert_number<int64_t>(value)),
        is_floating_(std::is_floating_point_v<T>),
        is_bool_(std::is_same_v<T, bool>) {}

  bool is_floating() const { return is_floating_; }
  bool is_bool() const { return is_bool_; }

  template <typename T>
  T to() const {
    return is_floating_ ? detail::convert_number<T>(real_) : static_cast<T>(integer_);
  }

 private:
  double real_ = 0;
  int64_t integer_ = 0;
  bool is_floating_ = false;
  bool is_bool_ = false;
};

}  // namespace opwright
