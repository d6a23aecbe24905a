#include "opwright/op/logsumexp.h"

#include <functional>

#include "opwright/math.h"
#include "support/reduction.h"

namespace opwright::kernels {

using namespace support;

template <typename T>
void logsumexp(const Context& ctx, const Tensor& x, const IntArray& axis, bool reduce_all,
               Tensor* out) {
  const Reduction reduction(x.shape(), axis, reduce_all);
  const Tensor arranged = reduction.arranged(ctx, x);
  const T* values = arranged.data<T>();
  const int64_t slots = out->numel();

  // The shift is the largest element, unless that is infinite. NaN arrives through the sum.
  T* shift = out->data<T>();
  fold<T>(
      reduction.split(), -__builtin_inf(),
      [=](int64_t element, int64_t) { return values[element]; },
      [](T largest, T value) { return value > largest ? value : largest; }, shift);
  std::replace_if(shift, shift + slots, [](T largest) { return math::isinf(largest); }, T{0});

  Tensor totals = ctx.empty(out->shape(), DType::float64);
  double* sums = totals.data<double>();
  fold(
      reduction.split(), 0.0,
      [=](int64_t element, int64_t slot) { return math::exp(values[element] - shift[slot]); },
      std::plus<double>(), sums);
  for (int64_t slot = 0; slot < slots; ++slot) shift[slot] += math::log(sums[slot]);
}
OPWRIGHT_INSTANTIATE(logsumexp);

template <typename T>
void logsumexp_grad(const Context& ctx, const Tensor& x, const Tensor& out, const Tensor& out_grad,
                    const IntArray& axis, bool reduce_all, Tensor* x_grad) {
  const Reduction reduction(x.shape(), axis, reduce_all);
  const Tensor arranged = reduction.arranged(ctx, x);
  Tensor result = reduction.gradient_buffer(ctx, *x_grad);
  for_each_element(reduction.split(),
                   [values = arranged.data<T>(), y = out.data<T>(), g = out_grad.data<T>(),
                    dx = result.data<T>()](int64_t element, int64_t slot) {
                     dx[element] = g[slot] * math::exp(values[element] - y[slot]);
                   });
  reduction.commit(ctx, result, x_grad);
}
OPWRIGHT_INSTANTIATE(logsumexp_grad);

}  // namespace opwright::kernels
