#include "ops/common/op.h"
#include "ops/common/window.h"

namespace opwright {

void infer_meta::FlipInferMeta(In x, const IntArray& axis, Out out) {
  // Throws for an axis that is out of range or named twice.
  reduced_axes(x.rank(), axis);
  *out = x;
}

namespace kernels {

template <typename T>
void flip(const Context& ctx, const Tensor& x, const IntArray& axis, Tensor* out) {
  if (x.rank() == 0) return ctx.copy(x, out);
  const IntArray minus_ones(axis.size(), -1);
  const Window reversed =
      sliced(x.shape(), axis, minus_ones, IntArray(axis.size(), INT64_MIN), minus_ones);
  ctx.copy(reversed.of(x), out);
}
OPWRIGHT_INSTANTIATE(flip);

}  // namespace kernels
}  // namespace opwright
