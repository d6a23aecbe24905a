#include "ops/common/op.h"
#include "ops/common/window.h"

namespace opwright {
namespace {

// Drops leading axes of size 1 until at most `rank` axes are left, as NumPy's assignment does.
Shape without_leading_units(const Shape& shape, size_t rank) {
  size_t first = 0;
  while (shape.size() - first > rank && shape[first] == 1) ++first;
  return Shape(shape.begin() + first, shape.end());
}

}  // namespace

void infer_meta::SetValueInferMeta(In x, In values, const IntArray& starts, const IntArray& ends,
                                   const IntArray& steps, const IntArray& axes,
                                   const IntArray& decrease_axes, const IntArray& none_axes,
                                   Out out) {
  const Window window = sliced(x.shape(), axes, starts, ends, steps, decrease_axes);
  const Shape shape = with_unit_axes(window.shape, none_axes, "none_axes");
  if (!broadcasts_to(without_leading_units(values.shape(), shape.size()), shape)) {
    throw ValueError("values has shape ", values.shape(), ", which cannot be broadcast to ", shape);
  }
  *out = x;
}

void infer_meta::SetValueGradInferMeta(In values, In out_grad, const IntArray& starts,
                                       const IntArray& ends, const IntArray& steps,
                                       const IntArray& axes, const IntArray& decrease_axes,
                                       const IntArray& none_axes, Out x_grad, Out values_grad) {
  SetValueInferMeta(out_grad, values, starts, ends, steps, axes, decrease_axes, none_axes, x_grad);
  *values_grad = values;
}

namespace kernels {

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
    source = copy_of(ctx, values, values.shape());
  }
  ctx.copy(ctx.reshape(source, without_leading_units(values.shape(), part.rank())), &part);
}
OPWRIGHT_INSTANTIATE(set_value_with_tensor);

}  // namespace kernels

void composite::set_value_with_tensor_grad(const Tensor& values, const Tensor& out_grad,
                                           const IntArray& starts, const IntArray& ends,
                                           const IntArray& steps, const IntArray& axes,
                                           const IntArray& decrease_axes, const IntArray& none_axes,
                                           Tensor* x_grad, Tensor* values_grad) {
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

}  // namespace opwright
