#include "ops/common/window.h"
#include "opwright/dygraph_functions.h"
#include "opwright/op/pad.h"
#include "opwright/op/set_value_with_tensor.h"
#include "opwright/op/slice.h"
#include "opwright/op/strided_slice.h"
#include "opwright/operators.h"

namespace opwright::composite {

using namespace support;

void slice_grad(const Tensor& input, const Tensor& out_grad, const IntArray& axes,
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

void strided_slice_grad(const Tensor& x, const Tensor& out_grad, const IntArray& axes,
                        const IntArray& starts, const IntArray& ends, const IntArray& strides,
                        Tensor* x_grad) {
  const Tensor zeros = ops::expand(constant(0, out_grad), x.shape());
  *x_grad = ops::set_value_with_tensor(zeros, out_grad, starts, ends, strides, axes, {}, {});
}

void set_value_with_tensor_grad(const Tensor& values, const Tensor& out_grad,
                                const IntArray& starts, const IntArray& ends, const IntArray& steps,
                                const IntArray& axes, const IntArray& decrease_axes,
                                const IntArray& none_axes, Tensor* x_grad, Tensor* values_grad) {
  if (x_grad) {
    *x_grad = ops::set_value_with_tensor(out_grad, constant(0, out_grad), starts, ends, steps, axes,
                                         decrease_axes, none_axes);
  }
  if (!values_grad) return;
  const Window window = sliced(out_grad.shape(), axes, starts, ends, steps, decrease_axes);
  const Shape shape = with_unit_axes(window.shape, none_axes, "none_axes");
  const Tensor part = ops::strided_slice(out_grad, axes, starts, ends, steps);
  const Tensor total =
      sum_to(ops::reshape(part, shape), without_leading_units(values.shape(), shape.size()));
  *values_grad = ops::reshape(total, values.shape());
}

void pad_grad(const Tensor& x, const Tensor& out_grad, const IntArray& paddings, Scalar,
              Tensor* x_grad) {
  IntArray axes, starts, ends;
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    axes.push_back(axis);
    starts.push_back(paddings[2 * axis]);
    ends.push_back(paddings[2 * axis] + x.shape()[axis]);
  }
  *x_grad = ops::slice(out_grad, axes, starts, ends, {}, {});
}

}  // namespace opwright::composite
