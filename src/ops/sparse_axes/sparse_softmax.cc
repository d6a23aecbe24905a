// An op that changes the shape says where each stored element goes. Its gradient reads the
// incoming one at those same places.
#include <algorithm>

#include "ops/common/axes.h"
#include "ops/softmax/softmax_rows.h"
#include "ops/common/sparse.h"
#include "ops/common/window.h"
#include "opwright/api.h"
#include "opwright/math.h"
#include "opwright/op/sparse_reshape.h"
#include "opwright/op/sparse_slice.h"
#include "opwright/op/sparse_softmax.h"
#include "opwright/op/sparse_sum.h"
#include "opwright/op/sparse_transpose.h"

namespace opwright::kernels {
namespace {

using namespace support;

Tensor moved(const Context& ctx, const Tensor& x, const Shape& shape, const Keys& destinations) {
  const Tensor elements = ctx.reshape(x.values(), {static_cast<int64_t>(destinations.size())});
  return assemble(ctx, x.layout(), shape, destinations, elements, x.pattern().index_dtype());
}

void move_back(const Context& ctx, const Tensor& out_grad, const Keys& destinations,
               Tensor* x_grad) {
  store_values(ctx, blocks_at(ctx, out_grad, out_grad.rank(), destinations), x_grad);
}

Keys in_window(const MetaTensor& x, const Window& window) {
  return map_keys(element_keys(x), x.shape(), [&](const IntArray& indices) -> int64_t {
    int64_t key = 0;
    for (size_t axis = 0; axis < indices.size(); ++axis) {
      const int64_t index = indices[axis] - window.starts[axis];
      if (index < 0 || index >= window.shape[axis]) return -1;
      key = key * window.shape[axis] + index;
    }
    return key;
  });
}

Keys without_axes(const MetaTensor& x, const IntArray& axis) {
  const Shape kept = reduced_shape(x.shape(), axis, true);
  IntArray strides = contiguous_strides(kept);
  for (size_t i = 0; i < kept.size(); ++i) strides[i] *= kept[i] != 1;
  return restride(x, strides);
}

// Calls visit(first, last) with the positions, among the values, of each line along the axis.
template <typename Visit>
void for_each_line(const Tensor& x, int axis, const Visit& visit) {
  const Keys lines = without_axes(x.meta(), {axis});
  const std::vector<int64_t> order = sorting_order(lines);
  for (auto first = order.begin(), last = first; first != order.end(); first = last) {
    last = std::find_if(first, order.end(), [&](int64_t i) { return lines[i] != lines[*first]; });
    visit(first, last);
  }
}

}  // namespace

template <typename T>
void sparse_reshape(const Context& ctx, const Tensor& x, const IntArray& shape, Tensor* out) {
  const Tensor model = api::reshape(Tensor::empty(x.shape(), x.dtype(), Place::meta()), shape);
  *out = moved(ctx, x, model.shape(), element_keys(x.meta()));
}
OPWRIGHT_INSTANTIATE(sparse_reshape);

template <typename T>
void sparse_reshape_grad(const Context& ctx, const Tensor& out_grad, Tensor* x_grad) {
  move_back(ctx, out_grad, element_keys(x_grad->meta()), x_grad);
}
OPWRIGHT_INSTANTIATE(sparse_reshape_grad);

template <typename T>
void sparse_transpose(const Context& ctx, const Tensor& x, const IntArray& perm, Tensor* out) {
  const Shape shape = permuted(x.shape(), perm);
  const IntArray strides = permuted(contiguous_strides(shape), inverse_permutation(x.rank(), perm));
  *out = moved(ctx, x, shape, restride(x.meta(), strides));
}
OPWRIGHT_INSTANTIATE(sparse_transpose);

template <typename T>
void sparse_transpose_grad(const Context& ctx, const Tensor& out_grad, const IntArray& perm,
                           Tensor* x_grad) {
  sparse_transpose<T>(ctx, out_grad, inverse_permutation(out_grad.rank(), perm), x_grad);
}
OPWRIGHT_INSTANTIATE(sparse_transpose_grad);

template <typename T>
void sparse_slice(const Context& ctx, const Tensor& x, const IntArray& axes, const IntArray& starts,
                  const IntArray& ends, Tensor* out) {
  const Window window = sliced_densely(x.shape(), axes, starts, ends, {});
  *out = moved(ctx, x, window.shape, in_window(x.meta(), window));
}
OPWRIGHT_INSTANTIATE(sparse_slice);

template <typename T>
void sparse_slice_grad(const Context& ctx, const Tensor& out_grad, const IntArray& axes,
                       const IntArray& starts, const IntArray& ends, Tensor* x_grad) {
  const Window window = sliced_densely(x_grad->shape(), axes, starts, ends, {});
  move_back(ctx, out_grad, in_window(x_grad->meta(), window), x_grad);
}
OPWRIGHT_INSTANTIATE(sparse_slice_grad);

template <typename T>
void sparse_sum(const Context& ctx, const Tensor& x, const IntArray& axis, DType dtype,
                bool keepdim, Tensor* out) {
  if (dtype == DType::undefined && !is_floating(x.dtype())) dtype = DType::int64;
  *out = moved(ctx, ctx.contiguous(x, dtype), reduced_shape(x.shape(), axis, keepdim),
               without_axes(x.meta(), axis));
}
OPWRIGHT_INSTANTIATE(sparse_sum);

template <typename T>
void sparse_sum_grad(const Context& ctx, const Tensor& out_grad, const IntArray& axis,
                     Tensor* x_grad) {
  move_back(ctx, out_grad, without_axes(x_grad->meta(), axis), x_grad);
}
OPWRIGHT_INSTANTIATE(sparse_sum_grad);

template <typename T>
void sparse_softmax(const Context&, const Tensor& x, int axis, Tensor* out) {
  const T* values = x.values().data<T>();
  T* results = out->values().data<T>();
  for_each_line(x, axis, [&](auto first, auto last) {
    T largest = values[*first];
    for (auto i = first; i != last; ++i) largest = std::max(largest, values[*i]);
    double sum = 0;
    for (auto i = first; i != last; ++i) sum += results[*i] = math::exp(values[*i] - largest);
    for (auto i = first; i != last; ++i) results[*i] /= sum;
  });
}
OPWRIGHT_INSTANTIATE(sparse_softmax);

template <typename T>
void sparse_softmax_grad(const Context& ctx, const Tensor& out, const Tensor& out_grad, int axis,
                         Tensor* x_grad) {
  const Tensor incoming = values_on(ctx, out_grad, out.meta());
  const T* y = out.values().data<T>();
  const T* g = incoming.data<T>();
  T* results = x_grad->values().data<T>();
  for_each_line(out, axis, [&](auto first, auto last) {
    double weighted = 0, total = 0;
    for (auto i = first; i != last; ++i) weighted += double{g[*i]} * y[*i];
    for (auto i = first; i != last; ++i) total += y[*i];
    const double mean = weighted / divisor_for(total);
    for (auto i = first; i != last; ++i) results[*i] = y[*i] * (g[*i] - mean);
  });
}
OPWRIGHT_INSTANTIATE(sparse_softmax_grad);

}  // namespace opwright::kernels
