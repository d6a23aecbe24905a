// Optional tensors that mean something only together.
#pragma once

#include "ops/common/op.h"

namespace opwright::support {

inline void expect_both_or_neither(const char* first_name, In first, const char* second_name,
                                   In second) {
  if (first.defined() == second.defined()) return;
  throw ValueError(first_name, " and ", second_name, " must be given together, but ",
                   first ? second_name : first_name, " is None");
}

}  // namespace opwright::support
