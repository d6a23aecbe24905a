#include "ops/common/op.h"
#include "ops/reductions/reduction.h"

namespace opwright {

void infer_meta::SumInferMeta(In x, const IntArray& axis, DType dtype, bool keepdim, Out out) {
  *out = MetaTensor(reduced_shape(x.shape(), axis, keepdim), sum_dtype(x.dtype(), dtype));
}

namespace kernels {
namespace {

// `reduced` with the axes that `full` lost put back, with size one.
Tensor with_kept_axes(const Context& ctx, const Tensor& reduced, const Shape& full,
                      const IntArray& axis, bool reduce_all = false) {
  return ctx.reshape(reduced, reduced_shape(full, axis, true, reduce_all));
}

template <typename T>
void divide_into(const Tensor& source, int64_t count, Tensor* target) {
  const T* from = source.data<T>();
  T* to = target->data<T>();
  for (int64_t i = 0, end = source.numel(); i < end; ++i) to[i] = from[i] / static_cast<T>(count);
}

}  // namespace

template <typename T>
void sum(const Context& ctx, const Tensor& x, const IntArray& axis, DType dtype, Tensor* out) {
  Tensor target = with_kept_axes(ctx, *out, x.shape(), axis);
  // sum_to widens by itself, with no copy of the whole.
  const bool widens = dtype == widened(sum_dtype(x.dtype()));
  ctx.sum_to(widens ? x : ctx.contiguous(x, dtype), &target);
}
OPWRIGHT_INSTANTIATE(sum);

template <typename T>
void sum_grad(const Context& ctx, const Tensor& out_grad, const IntArray& axis, bool reduce_all,
              Tensor* x_grad) {
  ctx.copy(with_kept_axes(ctx, out_grad, x_grad->shape(), axis, reduce_all), x_grad);
}
OPWRIGHT_INSTANTIATE(sum_grad);

template <typename T>
void mean(const Context& ctx, const Tensor& x, const IntArray& axis, Tensor* out) {
  if (out->numel() == 0) return;
  sum<T>(ctx, x, axis, DType::undefined, out);
  const int64_t count = x.numel() / out->numel();
  divide_into<T>(*out, count, out);
  T* means = out->data<T>();
  const auto is_finite = [](T value) { return std::isfinite(value); };
  if (count == 0 || std::all_of(means, means + out->numel(), is_finite)) return;
  // The sum may have overflowed where the mean does not, so x is scaled down by a power of two.
  const int64_t divisor = int64_t{4} << std::ilogb(count);
  Tensor scaled = ctx.empty(x.shape(), x.dtype()), sums = ctx.empty(out->shape(), x.dtype());
  divide_into<T>(x, divisor, &scaled);
  sum<T>(ctx, scaled, axis, DType::undefined, &sums);
  std::transform(means, means + out->numel(), sums.data<T>(), means, [&](T plain, T small) {
    return is_finite(plain) ? plain : small / static_cast<T>(count) * divisor;
  });
}
OPWRIGHT_INSTANTIATE(mean);

template <typename T>
void mean_grad(const Context& ctx, const Tensor& out_grad, const IntArray& axis, bool reduce_all,
               Tensor* x_grad) {
  if (x_grad->numel() == 0) return;
  Tensor share = ctx.empty(out_grad.shape(), out_grad.dtype());
  divide_into<T>(out_grad, x_grad->numel() / out_grad.numel(), &share);
  sum_grad<T>(ctx, share, axis, reduce_all, x_grad);
}
OPWRIGHT_INSTANTIATE(mean_grad);

}  // namespace kernels

void composite::sum_grad(const Tensor& x, const Tensor& out_grad, const IntArray& axis, bool,
                         bool reduce_all, Tensor* x_grad) {
  *x_grad = ops::expand(with_kept_axes(out_grad, x, axis, reduce_all), x.shape());
}

void composite::mean_grad(const Tensor& x, const Tensor& out_grad, const IntArray& axis,
                          bool keepdim, bool reduce_all, Tensor* x_grad) {
  const int64_t count = x.numel() > 0 ? x.numel() / out_grad.numel() : 1;
  sum_grad(x, out_grad / count, axis, keepdim, reduce_all, x_grad);
}

}  // namespace opwright
