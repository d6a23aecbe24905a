#include "ops/common/op.h"
#include "ops/common/picks.h"

namespace opwright {

void infer_meta::TakeAlongAxisInferMeta(In arr, In indices, int axis, Out out) {
  expect_indices("indices", indices);
  const int64_t along = normalize_axis(axis, arr.rank());
  bool fits = indices.rank() == arr.rank();
  for (int64_t i = 0; fits && i < arr.rank(); ++i) {
    fits = i == along || indices.shape()[i] <= arr.shape()[i];
  }
  if (!fits) {
    throw ValueError("indices must have as many axes as arr, of shape ", arr.shape(),
                     ", and be no longer but along axis ", along, ", but has shape ",
                     indices.shape());
  }
  *out = MetaTensor(indices.shape(), arr.dtype());
}

namespace kernels {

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

}  // namespace kernels

void composite::take_along_axis_grad(const Tensor& arr, const Tensor& indices,
                                     const Tensor& out_grad, int axis, Tensor* arr_grad) {
  *arr_grad = ops::put_along_axis(zeros(arr.shape(), out_grad), indices, out_grad, axis, "add");
}

}  // namespace opwright
