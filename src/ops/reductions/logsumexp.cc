#include <functional>

#include "ops/common/op.h"
#include "ops/reductions/reduction.h"

namespace opwright {

void infer_meta::LogsumexpInferMeta(In x, const IntArray& axis, bool keepdim, bool reduce_all,
                                    Out out) {
  *out = MetaTensor(reduced_shape(x.shape(), axis, keepdim, reduce_all),
                    is_floating(x.dtype()) ? x.dtype() : DType::float32);
}

namespace kernels {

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

// The softmax of x. `out` is too coarse for it: beside a large x, the logarithm is rounded away.
template <typename T>
void logsumexp_grad(const Context& ctx, const Tensor& x, const Tensor& /*out*/,
                    const Tensor& out_grad, const IntArray& axis, bool reduce_all, Tensor* x_grad) {
  if (x.numel() == 0) return;
  const Reduction reduction(x.shape(), axis, reduce_all);
  const Tensor arranged = reduction.arranged(ctx, x);
  const T* values = arranged.data<T>();
  Tensor result = reduction.gradient_buffer(ctx, *x_grad);
  T* dx = result.data<T>();

  Tensor largest = ctx.empty(out_grad.shape(), dtype_of<T>);
  fold<T>(
      reduction.split(), -__builtin_inf(),
      [=](int64_t element, int64_t) { return values[element]; },
      [](T a, T b) { return math::maximum(a, b); }, largest.data<T>());
  for_each_element(reduction.split(),
                   [=, shift = largest.data<T>()](int64_t element, int64_t slot) {
                     dx[element] = math::exp(values[element] - shift[slot]);
                   });

  Tensor totals = ctx.empty(out_grad.shape(), DType::float64);
  double* sums = totals.data<double>();
  fold(
      reduction.split(), 0.0, [=](int64_t element, int64_t) { return dx[element]; },
      std::plus<double>(), sums);
  // Beside an infinite element, the finite ones still get zero.
  std::transform(sums, sums + totals.numel(), out_grad.data<T>(), sums,
                 [](double sum, T g) { return sum != sum ? g : g / sum; });
  for_each_element(reduction.split(), [=](int64_t element, int64_t slot) {
    dx[element] *= static_cast<T>(sums[slot]);
  });
  reduction.commit(ctx, result, x_grad);
}
OPWRIGHT_INSTANTIATE(logsumexp_grad);

}  // namespace kernels

// The softmax of x. `out` is too coarse for it: beside a large x, the logarithm is rounded away.
void composite::logsumexp_grad(const Tensor& x, const Tensor&, const Tensor& out_grad,
                               const IntArray& axis, bool keepdim, bool reduce_all,
                               Tensor* x_grad) {
  if (x.numel() == 0) return sum_grad(x, out_grad, axis, keepdim, reduce_all, x_grad);
  const Tensor weights = ops::exp(x - ops::max(x.detach(), reduce_all ? IntArray{} : axis, true));
  const Tensor total = sum_keeping_axes(weights, axis, reduce_all);
  // Beside an infinite element, the finite ones still get zero.
  const Tensor divisor = ops::where(ops::isnan(total), constant(1, total), total);
  *x_grad = weights * (with_kept_axes(out_grad, x, axis, reduce_all) / divisor);
}

}  // namespace opwright
