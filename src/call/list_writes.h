// Keeps the members of a formula's lists from writing to what another member reads or writes.
#pragma once

#include "opwright/detail/op.h"

namespace opwright::detail {

// Throws ValueError if two tensors that `op` overwrites have an element in common. Else gives the
// inputs, with a copy of each that would change before all its members had read it.
std::vector<TensorList> apart_from_writes(const Op& op, Span<TensorArgument> inputs);

}  // namespace opwright::detail
