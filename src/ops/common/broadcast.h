// For kernels whose loops take operands of one shape.
#pragma once

#include "ops/common/op.h"

namespace opwright::support {

// The contiguous x itself if it has that shape, else a copy that has.
inline Tensor broadcast_to(const Context& ctx, const Tensor& x, const Shape& shape) {
  return x.shape() == shape ? x : copy_of(ctx, x, shape);
}

}  // namespace opwright::support
