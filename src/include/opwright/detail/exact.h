// Passing an attribute on as a narrower type.
#pragma once

#include "opwright/errors.h"
#include "opwright/scalar.h"

namespace opwright::detail {

// Throws unless the value stays the same.
template <typename To, typename From>
To exactly(const char* what, From value) {
  if constexpr (std::is_same_v<From, Scalar>) {
    return value.is_floating() ? exactly<To>(what, value.template to<double>())
                               : exactly<To>(what, value.template to<int64_t>());
  } else {
    const To narrowed = convert_number<To>(value);
    if (static_cast<From>(narrowed) != value) throw ValueError(what, ", which cannot hold ", value);
    return narrowed;
  }
}

}  // namespace opwright::detail
