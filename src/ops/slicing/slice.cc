#include "ops/common/op.h"
#include "ops/common/window.h"

namespace opwright {

void infer_meta::SliceInferMeta(In input, const IntArray& axes, const IntArray& starts,
                                const IntArray& ends, const IntArray& decrease_axis, Out out) {
  const Window window = sliced_densely(input.shape(), axes, starts, ends, decrease_axis);
  *out = MetaTensor(window.shape, input.dtype());
}

namespace kernels {

template <typename T>
void slice(const Context& ctx, const Tensor& input, const IntArray& axes, const IntArray& starts,
           const IntArray& ends, const IntArray& decrease_axis, Tensor* out) {
  const Window window = sliced_densely(input.shape(), axes, starts, ends, decrease_axis);
  *out = window.of(input);
  if (!decrease_axis.empty()) *out = ctx.reshape(*out, window.shape);
}
OPWRIGHT_INSTANTIATE(slice);

template <typename T>
void slice_grad(const Context& ctx, const Tensor& out_grad, const IntArray& axes,
                const IntArray& starts, const IntArray& ends, const IntArray& decrease_axis,
                Tensor* input_grad) {
  const Window window = sliced_densely(input_grad->shape(), axes, starts, ends, decrease_axis);
  place_in(ctx, out_grad, window, 0, input_grad);
}
OPWRIGHT_INSTANTIATE(slice_grad);

}  // namespace kernels

void composite::slice_grad(const Tensor& input, const Tensor& out_grad, const IntArray& axes,
                           const IntArray& starts, const IntArray& ends, const IntArray&,
                           const IntArray& decrease_axis, Tensor* input_grad) {
  const Window window = sliced_densely(input.shape(), axes, starts, ends, decrease_axis);
  IntArray paddings;
  for (int64_t axis = 0; axis < input.rank(); ++axis) {
    paddings.push_back(window.starts[axis]);
    paddings.push_back(input.shape()[axis] - window.starts[axis] - window.sizes[axis]);
  }
  *input_grad = ops::pad(ops::reshape(out_grad, window.sizes), paddings, 0);
}

}  // namespace opwright
