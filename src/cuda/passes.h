// Dividing a step among a block's threads.
#pragma once

#include "cuda/tiling.h"

namespace opwright::detail::cuda {

// A pass can fold along only one set of dimensions, so a step may need several. They leave their
// operands' numbers, and which of them run together, to the caller.
std::vector<Pass> passes_of(const Job& job, const TeamTiling& tiling, const Step& step);

}  // namespace opwright::detail::cuda
