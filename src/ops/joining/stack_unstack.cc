#include "ops/common/op.h"
#include "ops/common/window.h"
#include "ops/joining/pieces.h"

namespace opwright {

void infer_meta::StackInferMeta(const MetaTensorList& x, int axis, Out out) {
  const DType dtype = common_dtype(x);
  Shape shape = x[0].shape();
  for (size_t i = 1; i < x.size(); ++i) {
    if (x[i].shape() == shape) continue;
    throw ValueError("x[", i, "] must have x[0]'s shape ", shape, ", but has ", x[i].shape());
  }
  shape.insert(shape.begin() + normalize_axis(axis, shape.size() + 1), x.size());
  *out = MetaTensor(shape, dtype);
}

void infer_meta::UnstackInferMeta(In x, int axis, int num, MetaTensorList* out) {
  const int64_t along = existing_axis(x, axis);
  Shape shape = x.shape();
  const int64_t count = shape[along];
  if (num != 0 && num != count) {
    throw ValueError("num must be 0 or ", count, ", the size of axis ", along, ", but is ", num);
  }
  shape.erase(shape.begin() + along);
  out->assign(count, MetaTensor(shape, x.dtype()));
}

namespace kernels {
namespace {

// A view of one position along an axis, without that axis.
Tensor layer_of(const Context& ctx, const Tensor& tensor, int64_t axis, int64_t position) {
  Shape shape = tensor.shape();
  shape.erase(shape.begin() + axis);
  return ctx.reshape(narrowed(tensor, axis, position, 1), shape);
}

}  // namespace

template <typename T>
void stack(const Context& ctx, const TensorList& x, int axis, Tensor* out) {
  const int64_t along = normalize_axis(axis, out->rank());
  for (size_t i = 0; i < x.size(); ++i) {
    Tensor layer = layer_of(ctx, *out, along, i);
    ctx.copy(x[i], &layer);
  }
}
OPWRIGHT_INSTANTIATE(stack);

// Also the gradient of stack, where a piece may not be wanted.
template <typename T>
void unstack(const Context& ctx, const Tensor& x, int axis, const TensorPointers& out) {
  const int64_t along = normalize_axis(axis, x.rank());
  for (size_t i = 0; i < out.size(); ++i) {
    if (out[i]) ctx.copy(layer_of(ctx, x, along, i), out[i]);
  }
}
OPWRIGHT_INSTANTIATE(unstack);

}  // namespace kernels

void composite::stack_grad(const TensorList&, const Tensor& out_grad, int axis,
                           const TensorPointers& x_grad) {
  hand_out(ops::unstack(out_grad, axis), x_grad);
}

}  // namespace opwright
