#include "ops/common/picks.h"
#include "opwright/op/gather.h"
#include "opwright/op/gather_nd.h"
#include "opwright/op/put_along_axis.h"
#include "opwright/op/scatter_nd_add.h"
#include "opwright/op/take_along_axis.h"

namespace opwright::kernels {

using namespace support;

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

template <typename T>
void gather_nd(const Context& ctx, const Tensor& x, const Tensor& index, Tensor* out) {
  read_picks<T>(picks_at_coordinates(ctx, x.shape(), index), x, out);
}
OPWRIGHT_INSTANTIATE(gather_nd);

template <typename T>
void gather_nd_grad(const Context& ctx, const Tensor& index, const Tensor& out_grad,
                    Tensor* x_grad) {
  add_picks_to_zeros<T>(ctx, picks_at_coordinates(ctx, x_grad->shape(), index), out_grad, x_grad);
}
OPWRIGHT_INSTANTIATE(gather_nd_grad);

template <typename T>
void scatter_nd_add(const Context& ctx, const Tensor& x, const Tensor& index, const Tensor& updates,
                    Tensor* out) {
  ctx.copy(x, out);
  add_picks<T>(picks_at_coordinates(ctx, x.shape(), index), updates, out);
}
OPWRIGHT_INSTANTIATE(scatter_nd_add);

template <typename T>
void take_along_axis(const Context& ctx, const Tensor& arr, const Tensor& indices, int axis,
                     Tensor* out) {
  read_picks<T>(picks_by_element(ctx, arr.shape(), indices, axis), arr, out);
}
OPWRIGHT_INSTANTIATE(take_along_axis);

template <typename T>
void take_along_axis_grad(const Context& ctx, const Tensor& indices, const Tensor& out_grad,
                          int axis, Tensor* arr_grad) {
  add_picks_to_zeros<T>(ctx, picks_by_element(ctx, arr_grad->shape(), indices, axis), out_grad,
                        arr_grad);
}
OPWRIGHT_INSTANTIATE(take_along_axis_grad);

template <typename T>
void put_along_axis(const Context& ctx, const Tensor& arr, const Tensor& indices,
                    const Tensor& values, int axis, const std::string& reduce, bool include_self,
                    Tensor* out) {
  const Picks picks = picks_by_element(ctx, arr.shape(), indices, axis);
  Tensor spread = values;
  if (values.shape() != indices.shape()) {
    spread = ctx.empty(indices.shape(), values.dtype());
    ctx.copy(values, &spread);
  }
  ctx.copy(arr, out);
  if (reduce == "assign")
    return write_picks<T>(picks, spread, [](T, T value) { return value; }, out);
  if (!include_self) write_picks<T>(picks, spread, [](T, T) { return T{}; }, out);
  add_picks<T>(picks, spread, out);
}
OPWRIGHT_INSTANTIATE(put_along_axis);

}  // namespace opwright::kernels
