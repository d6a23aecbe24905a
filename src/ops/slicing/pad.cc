#include "ops/common/op.h"
#include "ops/common/window.h"

namespace opwright {

void infer_meta::PadInferMeta(In x, const IntArray& paddings, Scalar pad_value, Out out) {
  expect_fits("pad_value", pad_value, x.dtype());
  if (paddings.size() != 2 * x.shape().size()) {
    throw ValueError("paddings must hold two widths for each axis of shape ", x.shape(),
                     ", but is ", paddings);
  }
  Shape shape = x.shape();
  for (size_t i = 0; i < paddings.size(); ++i) {
    if (paddings[i] < 0) throw ValueError("paddings cannot be negative, but is ", paddings);
    if (__builtin_add_overflow(shape[i / 2], paddings[i], &shape[i / 2])) {
      throw ValueError("paddings ", paddings, " are too large");
    }
  }
  numel_of(shape);
  *out = MetaTensor(shape, x.dtype());
}

namespace kernels {
namespace {

// Where a tensor of this shape lies once it has been padded.
Window inside_padding(const Shape& shape, const IntArray& paddings) {
  Window window{{}, shape, IntArray(shape.size(), 1), shape};
  for (size_t axis = 0; axis < shape.size(); ++axis) window.starts.push_back(paddings[2 * axis]);
  return window;
}

}  // namespace

template <typename T>
void pad(const Context& ctx, const Tensor& x, const IntArray& paddings, Scalar pad_value,
         Tensor* out) {
  place_in(ctx, x, inside_padding(x.shape(), paddings), pad_value, out);
}
OPWRIGHT_INSTANTIATE(pad);

template <typename T>
void pad_grad(const Context& ctx, const Tensor& out_grad, const IntArray& paddings,
              Tensor* x_grad) {
  ctx.copy(inside_padding(x_grad->shape(), paddings).of(out_grad), x_grad);
}
OPWRIGHT_INSTANTIATE(pad_grad);

}  // namespace kernels

void composite::pad_grad(const Tensor& x, const Tensor& out_grad, const IntArray& paddings, Scalar,
                         Tensor* x_grad) {
  IntArray axes, starts, ends;
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    axes.push_back(axis);
    starts.push_back(paddings[2 * axis]);
    ends.push_back(paddings[2 * axis] + x.shape()[axis]);
  }
  *x_grad = ops::slice(out_grad, axes, starts, ends, {}, {});
}

}  // namespace opwright
