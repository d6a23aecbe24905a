// Recording a gradient op means running its composite rule, which is slow, and few callers
// differentiate a gradient. So such a program runs its kernels behind one node, and runs again,
// recorded, only if a gradient reaches that node.
#pragma once

#include <memory>

#include "modes/replay.h"

namespace opwright::detail {

// As Replay::run, deferring the recording where that pays and gives the same gradients.
TensorList run_deferring(const std::shared_ptr<const Replay>& replay, Span<const Tensor*> inputs);

}  // namespace opwright::detail
