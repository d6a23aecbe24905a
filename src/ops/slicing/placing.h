// What pad and the gradients of the slices share.
#pragma once

#include "ops/common/op.h"
#include "ops/common/window.h"

namespace opwright::support {

// Fills `target` with `background`, but for the window, which gets `source`.
inline void place_in(const Context& ctx, const Tensor& source, const Window& window,
                     Scalar background, Tensor* target) {
  ctx.fill(background, target);
  Tensor part = ctx.reshape(window.of(*target), window.shape);
  ctx.copy(source, &part);
}

}  // namespace opwright::support
