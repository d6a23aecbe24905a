#include "ops/common/window.h"
#include "opwright/op/concat.h"
#include "opwright/op/split.h"
#include "opwright/op/stack.h"
#include "opwright/op/unstack.h"

namespace opwright::kernels {

using support::narrowed;

namespace {

// A view of one position along an axis, without that axis.
Tensor layer_of(const Context& ctx, const Tensor& tensor, int64_t axis, int64_t position) {
  Shape shape = tensor.shape();
  shape.erase(shape.begin() + axis);
  return ctx.reshape(narrowed(tensor, axis, position, 1), shape);
}

}  // namespace

template <typename T>
void concat(const Context& ctx, const TensorList& x, Scalar axis, Tensor* out) {
  const int64_t along = normalize_axis(axis.to<int64_t>(), out->rank());
  int64_t start = 0;
  for (const Tensor& member : x) {
    Tensor part = narrowed(*out, along, start, member.dim(along));
    ctx.copy(member, &part);
    start += member.dim(along);
  }
}
OPWRIGHT_INSTANTIATE(concat);

template <typename T>
void concat_grad(const Context& ctx, const TensorList& x, const Tensor& out_grad, Scalar axis,
                 const TensorPointers& x_grad) {
  const int64_t along = normalize_axis(axis.to<int64_t>(), out_grad.rank());
  int64_t start = 0;
  for (size_t i = 0; i < x_grad.size(); ++i) {
    if (x_grad[i]) ctx.copy(narrowed(out_grad, along, start, x[i].dim(along)), x_grad[i]);
    start += x[i].dim(along);
  }
}
OPWRIGHT_INSTANTIATE(concat_grad);

template <typename T>
void split(const Context& ctx, const Tensor& x, Scalar axis, const TensorPointers& out) {
  const int64_t along = normalize_axis(axis.to<int64_t>(), x.rank());
  int64_t start = 0;
  for (Tensor* piece : out) {
    ctx.copy(narrowed(x, along, start, piece->dim(along)), piece);
    start += piece->dim(along);
  }
}
OPWRIGHT_INSTANTIATE(split);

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

}  // namespace opwright::kernels
