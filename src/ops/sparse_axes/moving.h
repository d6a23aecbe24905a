// An op that changes the shape says where each stored element goes. Its gradient reads the
// incoming one at those same places.
#pragma once

#include "ops/common/op.h"
#include "ops/common/sparse.h"

namespace opwright::support {

inline Tensor moved(const Context& ctx, const Tensor& x, const Shape& shape,
                    const Keys& destinations) {
  const Tensor elements = ctx.reshape(x.values(), {static_cast<int64_t>(destinations.size())});
  return assemble(ctx, x.layout(), shape, destinations, elements, x.pattern().index_dtype());
}

inline void move_back(const Context& ctx, const Tensor& out_grad, const Keys& destinations,
                      Tensor* x_grad) {
  store_values(ctx, blocks_at(ctx, out_grad, out_grad.rank(), destinations), x_grad);
}

inline Keys without_axes(const MetaTensor& x, const IntArray& axis) {
  const Shape kept = reduced_shape(x.shape(), axis, true);
  IntArray strides = contiguous_strides(kept);
  for (size_t i = 0; i < kept.size(); ++i) strides[i] *= kept[i] != 1;
  return restride(x, strides);
}

}  // namespace opwright::support
