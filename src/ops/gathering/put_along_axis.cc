#include "opwright/dygraph_functions.h"
#include "opwright/op/gather.h"
#include "opwright/op/gather_nd.h"
#include "opwright/op/put_along_axis.h"
#include "opwright/op/scatter_nd_add.h"
#include "opwright/op/take_along_axis.h"
#include "opwright/operators.h"

namespace opwright::composite {
namespace {

Tensor zeros(const Shape& shape, const Tensor& like) {
  return ops::full(shape, 0, like.dtype(), like.place());
}

// True where no later element of `indices` names the same place in a tensor of that shape.
Tensor is_last_to_write(const Shape& shape, const Tensor& indices, int axis) {
  // Not arange, whose shape depends on data, which the meta back end lacks.
  const Tensor order =
      ops::cumsum(ops::full(indices.shape(), 1, DType::int64, indices.place()), axis);
  const Tensor winners = ops::put_along_axis(zeros(shape, order), indices, order, axis);
  return ops::take_along_axis(winners, indices, axis) == order;
}

}  // namespace

void gather_grad(const Tensor& x, const Tensor& index, const Tensor& out_grad, Scalar axis,
                 Tensor* x_grad) {
  // scatter_nd_add indexes leading axes, so the gathered axis goes to the front and back again.
  const auto [outer, size, inner] = split_at_axis(x.shape(), axis.to<int64_t>());
  const Tensor rows =
      ops::transpose(ops::reshape(out_grad, {outer, index.numel(), inner}), {1, 0, 2});
  const Tensor total = ops::scatter_nd_add(zeros({size, outer, inner}, out_grad),
                                           ops::reshape(index, {index.numel(), 1}), rows);
  *x_grad = ops::reshape(ops::transpose(total, {1, 0, 2}), x.shape());
}

void gather_nd_grad(const Tensor& x, const Tensor& index, const Tensor& out_grad, Tensor* x_grad) {
  *x_grad = ops::scatter_nd_add(zeros(x.shape(), out_grad), index, out_grad);
}

void scatter_nd_add_grad(const Tensor& index, const Tensor&, const Tensor& out_grad, Tensor* x_grad,
                         Tensor* updates_grad) {
  if (x_grad) *x_grad = out_grad;
  if (updates_grad) *updates_grad = ops::gather_nd(out_grad, index);
}

void take_along_axis_grad(const Tensor& arr, const Tensor& indices, const Tensor& out_grad,
                          int axis, Tensor* arr_grad) {
  *arr_grad = ops::put_along_axis(zeros(arr.shape(), out_grad), indices, out_grad, axis, "add");
}

void put_along_axis_grad(const Tensor& arr, const Tensor& indices, const Tensor& values,
                         const Tensor&, const Tensor& out_grad, int axis, const std::string& reduce,
                         bool include_self, Tensor* arr_grad, Tensor* values_grad) {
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

}  // namespace opwright::composite
