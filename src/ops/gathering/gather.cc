#include "ops/common/op.h"
#include "ops/common/picks.h"

namespace opwright {

void infer_meta::GatherInferMeta(In x, In index, Scalar axis, Out out) {
  expect_indices("index", index);
  if (x.rank() == 0) throw ValueError("x must have at least one axis, but is 0-d");
  if (index.rank() > 2 || (index.rank() == 2 && index.dim(1) != 1)) {
    throw ValueError("index must have shape (), (n,) or (n, 1), but has ", index.shape());
  }
  const int64_t along = normalize_axis(integer_of("axis", axis), x.rank());
  Shape shape = x.shape();
  shape[along] = index.numel();
  if (index.rank() == 0) shape.erase(shape.begin() + along);
  *out = MetaTensor(shape, x.dtype());
}

namespace kernels {

template <typename T>
void gather(const Context& ctx, const Tensor& x, const Tensor& index, Scalar axis, Tensor* out) {
  read_picks<T>(picks_along(ctx, x.shape(), index, axis.to<int64_t>()), x, out);
}
OPWRIGHT_INSTANTIATE(gather);

template <typename T>
void gather_grad(const Context& ctx, const Tensor& index, const Tensor& out_grad, Scalar axis,
                 Tensor* x_grad) {
  const Picks picks = picks_along(ctx, x_grad->shape(), index, axis.to<int64_t>());
  add_picks_to_zeros<T>(ctx, picks, out_grad, x_grad);
}
OPWRIGHT_INSTANTIATE(gather_grad);

}  // namespace kernels

void composite::gather_grad(const Tensor& x, const Tensor& index, const Tensor& out_grad,
                            Scalar axis, Tensor* x_grad) {
  // scatter_nd_add indexes leading axes, so the gathered axis goes to the front and back again.
  const auto [outer, size, inner] = split_at_axis(x.shape(), axis.to<int64_t>());
  const Tensor rows =
      ops::transpose(ops::reshape(out_grad, {outer, index.numel(), inner}), {1, 0, 2});
  const Tensor total = ops::scatter_nd_add(zeros({size, outer, inner}, out_grad),
                                           ops::reshape(index, {index.numel(), 1}), rows);
  *x_grad = ops::reshape(ops::transpose(total, {1, 0, 2}), x.shape());
}

}  // namespace opwright
