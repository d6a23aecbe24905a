#include "ops/common/window.h"
#include "opwright/op/pad.h"
#include "opwright/op/set_value_with_tensor.h"
#include "opwright/op/slice.h"
#include "opwright/op/strided_slice.h"

namespace opwright::kernels {

using namespace support;

namespace {

// Fills `target` with `background`, but for the window, which gets `source`.
void place_in(const Context& ctx, const Tensor& source, const Window& window, Scalar background,
              Tensor* target) {
  ctx.fill(background, target);
  Tensor part = ctx.reshape(window.of(*target), window.shape);
  ctx.copy(source, &part);
}

}  // namespace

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

template <typename T>
void strided_slice(const Context&, const Tensor& x, const IntArray& axes, const IntArray& starts,
                   const IntArray& ends, const IntArray& strides, Tensor* out) {
  *out = sliced(x.shape(), axes, starts, ends, strides).of(x);
}
OPWRIGHT_INSTANTIATE(strided_slice);

template <typename T>
void strided_slice_grad(const Context& ctx, const Tensor& out_grad, const IntArray& axes,
                        const IntArray& starts, const IntArray& ends, const IntArray& strides,
                        Tensor* x_grad) {
  place_in(ctx, out_grad, sliced(x_grad->shape(), axes, starts, ends, strides), 0, x_grad);
}
OPWRIGHT_INSTANTIATE(strided_slice_grad);

template <typename T>
void set_value_with_tensor(const Context& ctx, const Tensor& x, const Tensor& values,
                           const IntArray& starts, const IntArray& ends, const IntArray& steps,
                           const IntArray& axes, const IntArray& decrease_axes,
                           const IntArray& none_axes, Tensor* out) {
  if (out->numel() == 0) return;
  if (out->data<T>() != x.data<T>()) ctx.copy(x, out);
  const Window window = sliced(x.shape(), axes, starts, ends, steps, decrease_axes);
  Tensor part = ctx.reshape(window.of(*out), with_unit_axes(window.shape, none_axes, "none_axes"));
  Tensor source = values;
  // An input that overlaps the output arrives as a copy, unless it has the very same elements.
  if (values.dtype() == x.dtype() && values.data<T>() == out->data<T>()) {
    source = ctx.empty(values.shape(), values.dtype());
    ctx.copy(values, &source);
  }
  ctx.copy(ctx.reshape(source, without_leading_units(values.shape(), part.rank())), &part);
}
OPWRIGHT_INSTANTIATE(set_value_with_tensor);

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

}  // namespace opwright::kernels
