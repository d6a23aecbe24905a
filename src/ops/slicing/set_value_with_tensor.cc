#include "ops/common/numbers.h"
#include "ops/common/window.h"
#include "opwright/op/pad.h"
#include "opwright/op/set_value_with_tensor.h"
#include "opwright/op/slice.h"
#include "opwright/op/strided_slice.h"

namespace opwright::infer_meta {

using namespace support;

void SliceInferMeta(const MetaTensor& input, const IntArray& axes, const IntArray& starts,
                    const IntArray& ends, const IntArray& decrease_axis, MetaTensor* out) {
  const Window window = sliced_densely(input.shape(), axes, starts, ends, decrease_axis);
  *out = MetaTensor(window.shape, input.dtype());
}

void StridedSliceInferMeta(const MetaTensor& x, const IntArray& axes, const IntArray& starts,
                           const IntArray& ends, const IntArray& strides, MetaTensor* out) {
  *out = MetaTensor(sliced(x.shape(), axes, starts, ends, strides).shape, x.dtype());
}

void SetValueInferMeta(const MetaTensor& x, const MetaTensor& values, const IntArray& starts,
                       const IntArray& ends, const IntArray& steps, const IntArray& axes,
                       const IntArray& decrease_axes, const IntArray& none_axes, MetaTensor* out) {
  const Window window = sliced(x.shape(), axes, starts, ends, steps, decrease_axes);
  const Shape shape = with_unit_axes(window.shape, none_axes, "none_axes");
  if (!broadcasts_to(without_leading_units(values.shape(), shape.size()), shape)) {
    throw ValueError("values has shape ", values.shape(), ", which cannot be broadcast to ", shape);
  }
  *out = x;
}

void SetValueGradInferMeta(const MetaTensor& values, const MetaTensor& out_grad,
                           const IntArray& starts, const IntArray& ends, const IntArray& steps,
                           const IntArray& axes, const IntArray& decrease_axes,
                           const IntArray& none_axes, MetaTensor* x_grad, MetaTensor* values_grad) {
  SetValueInferMeta(out_grad, values, starts, ends, steps, axes, decrease_axes, none_axes, x_grad);
  *values_grad = values;
}

void PadInferMeta(const MetaTensor& x, const IntArray& paddings, Scalar pad_value,
                  MetaTensor* out) {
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

}  // namespace opwright::infer_meta
