#include "ops/common/op.h"
#include "ops/common/softmax_rows.h"
#include "ops/sparse_axes/moving.h"

namespace opwright::kernels {
namespace {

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
