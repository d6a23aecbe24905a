// What the ops that write to a tensor at indices check.
#pragma once

#include "ops/common/op.h"

namespace opwright::support {

// A float would lose its fraction, and its gradient, in a tensor of integers.
inline void expect_same_kind(const char* argument, In given, const char* target_name, In target) {
  if (given.dtype() == target.dtype()) return;
  if (is_floating(given.dtype()) && is_floating(target.dtype())) return;
  throw TypeError(argument, " must be ",
                  is_floating(target.dtype()) ? "floating" : name_of(target.dtype()), " like ",
                  target_name, ", but is ", given.dtype());
}

}  // namespace opwright::support
