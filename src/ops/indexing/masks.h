// Where a mask is true, for nonzero and for the ops that take masks as indices.
#pragma once

#include "opwright/kernel.h"

namespace opwright {

// The positions, in row-major order, of the elements that are not zero.
inline Tensor positions_of_nonzeros(const Context& ctx, const Tensor& x) {
  const Tensor mask = ctx.contiguous(x, DType::boolean);
  // Another library's bools may be any byte.
  const auto* truths = reinterpret_cast<const uint8_t*>(mask.data<bool>());
  const int64_t size = mask.numel();
  int64_t count = 0;
  for (int64_t i = 0; i < size; ++i) count += truths[i] != 0;
  Tensor positions = ctx.empty({count}, DType::int64);
  int64_t* found = positions.data<int64_t>();
  // A branch on the mask would be mispredicted.
  for (int64_t i = 0, k = 0; k < count && i < size; k += truths[i++] != 0) found[k] = i;
  return positions;
}

}  // namespace opwright
