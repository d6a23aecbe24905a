// Keeps an op that overwrites several tensors from writing to what another of them reads or writes.
#pragma once

#include <functional>

#include "opwright/detail/op.h"

namespace opwright::detail {

using IsWritten = std::function<bool(size_t output, size_t member)>;

// Unlike `overlap`, false for dense CPU tensors that only interleave.
bool share_an_element(const Tensor& a, const Tensor& b);

// Whether the op overwrites a list, or more than one tensor.
bool writes_several(const Op& op);

// Throws ValueError if two tensors that `op` overwrites have an element in common. Else gives the
// inputs, with a copy of each that would change before all its members had read it. `is_written`
// may say that this call leaves the target of some output alone.
std::vector<TensorList> apart_from_writes(
    const Op& op, Span<TensorArgument> inputs,
    const IsWritten& is_written = [](size_t, size_t) { return true; });

}  // namespace opwright::detail
