// What the generated kernels of `on_values` ops are written with.
#pragma once

#include "opwright/kernel.h"

namespace opwright::detail {

// What `source` holds at the positions that `like` stores, with zeros where it has none.
Tensor values_like(const Context& ctx, const Tensor& source, const Tensor& like);

}  // namespace opwright::detail
