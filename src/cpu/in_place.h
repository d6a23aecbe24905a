// Runs a formula's loop in place without allocating, as an optimizer's step needs.
#pragma once

#include "opwright/detail/elementwise.h"

namespace opwright::detail {

// Every operand must be contiguous and shaped like `model`, or absent, or an input with one
// element. Any dtype will do. Returns false, and does nothing, if the operands are of another kind.
bool run_in_place(const ElementLoops& loops, const void* element, Span<const Tensor*> inputs,
                  Span<Tensor*> outputs, const Tensor& model);

}  // namespace opwright::detail
