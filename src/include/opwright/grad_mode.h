// The modes that change what autograd does on one thread.
#pragma once

#include "opwright/detail/thread_state.h"

namespace opwright {

// While one lives, ops on its thread are not recorded.
class NoGradGuard {
  detail::ModeGuard guard_{detail::kNoGrad, true};
};

// While one lives, its thread's gradients use composite rules in place of kernels.
class CompositeGradientsGuard {
  detail::ModeGuard guard_{detail::kCompositeGradients, true};
};

}  // namespace opwright
