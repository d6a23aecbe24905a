#include "ops/common/op.h"
#include "ops/common/window.h"
#include "ops/joining/pieces.h"

namespace opwright {

void infer_meta::ConcatInferMeta(const MetaTensorList& x, Scalar axis, Out out) {
  const DType dtype = common_dtype(x);
  const int64_t along = existing_axis(x[0], axis);
  Shape shape = x[0].shape();
  for (size_t i = 1; i < x.size(); ++i) {
    Shape others = x[i].shape();
    if (others.size() == shape.size()) others[along] = shape[along];
    if (others != shape) {
      throw ValueError("x[", i, "] has shape ", x[i].shape(), ", which must differ from x[0]'s ",
                       x[0].shape(), " only along axis ", along);
    }
    shape[along] += x[i].shape()[along];
    numel_of(shape);
  }
  *out = MetaTensor(shape, dtype);
}

namespace kernels {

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

}  // namespace kernels

void composite::concat_grad(const TensorList& x, const Tensor& out_grad, Scalar axis,
                            const TensorPointers& x_grad) {
  IntArray sections;
  for (const Tensor& member : x) sections.push_back(member.dim(axis.to<int64_t>()));
  hand_out(ops::split(out_grad, sections, axis), x_grad);
}

}  // namespace opwright
