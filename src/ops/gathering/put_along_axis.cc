#include "ops/common/op.h"
#include "ops/common/picks.h"

namespace opwright {

void infer_meta::PutAlongAxisInferMeta(In arr, In indices, In values, int axis,
                                       const std::string& reduce, Out out) {
  TakeAlongAxisInferMeta(arr, indices, axis, out);
  if (!broadcasts_to(values.shape(), indices.shape())) {
    throw ValueError("values has shape ", values.shape(),
                     ", which cannot be broadcast to that of indices, ", indices.shape());
  }
  expect_same_kind("values", values, "arr", arr);
  for (const char* known : {"mul", "multiply", "mean", "amin", "amax"}) {
    if (reduce != known) continue;
    throw NotImplementedError("reduce '", reduce, "' is not supported; 'assign' and 'add' are");
  }
  if (reduce != "assign" && reduce != "add") {
    throw ValueError("reduce must be 'assign' or 'add', but is '", reduce, "'");
  }
  *out = arr;
}

namespace kernels {

template <typename T>
void put_along_axis(const Context& ctx, const Tensor& arr, const Tensor& indices,
                    const Tensor& values, int axis, const std::string& reduce, bool include_self,
                    Tensor* out) {
  const Picks picks = picks_by_element(ctx, arr.shape(), indices, axis);
  Tensor spread = values;
  if (values.shape() != indices.shape()) spread = copy_of(ctx, values, indices.shape());
  ctx.copy(arr, out);
  if (reduce == "assign")
    return write_picks<T>(picks, spread, [](T, T value) { return value; }, out);
  if (!include_self) write_picks<T>(picks, spread, [](T, T) { return T{}; }, out);
  add_picks<T>(picks, spread, out);
}
OPWRIGHT_INSTANTIATE(put_along_axis);

}  // namespace kernels

namespace {

// True where no later element of `indices` names the same place in a tensor of that shape.
Tensor is_last_to_write(const Shape& shape, const Tensor& indices, int axis) {
  // Not arange, whose shape depends on data, which the meta back end lacks.
  const Tensor order =
      ops::cumsum(ops::full(indices.shape(), 1, DType::int64, indices.place()), axis);
  const Tensor winners = ops::put_along_axis(zeros(shape, order), indices, order, axis);
  return ops::take_along_axis(winners, indices, axis) == order;
}

}  // namespace

void composite::put_along_axis_grad(const Tensor& arr, const Tensor& indices, const Tensor& values,
                                    const Tensor&, const Tensor& out_grad, int axis,
                                    const std::string& reduce, bool include_self, Tensor* arr_grad,
                                    Tensor* values_grad) {
  const Tensor zero = constant(0, out_grad);
  if (arr_grad) {
    const bool survives = reduce == "add" && include_self;
    *arr_grad = survives ? out_grad : ops::put_along_axis(out_grad, indices, zero, axis);
  }
  if (!values_grad) return;
  Tensor taken = ops::take_along_axis(out_grad, indices, axis);
  if (reduce == "assign")
    taken = ops::where(is_last_to_write(arr.shape(), indices, axis), taken, zero);
  *values_grad = sum_to(taken, values.shape());
}

}  // namespace opwright
