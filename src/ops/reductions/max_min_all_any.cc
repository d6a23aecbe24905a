// max, min, amax and amin, which share their kernels and rules. `all` and `any` are those of bools.
#include <functional>
#include <limits>

#include "ops/common/op.h"
#include "ops/reductions/reduction.h"

namespace opwright {

void infer_meta::ExtremeInferMeta(In x, const IntArray& axis, bool keepdim, Out out) {
  const uint64_t reduced = reduced_axes(x.rank(), axis);
  for (int64_t i = 0; i < x.rank(); ++i) {
    if (((reduced >> i) & 1) && x.dim(i) == 0) {
      throw ValueError("x has shape ", x.shape(), ", so there is nothing to choose from on axis ",
                       i);
    }
  }
  ReduceIntArrayAxisInferMeta(x, axis, keepdim, out);
}

void infer_meta::ReduceToBoolInferMeta(In x, const IntArray& axis, bool keepdim, Out out) {
  *out = MetaTensor(reduced_shape(x.shape(), axis, keepdim), DType::boolean);
}

namespace kernels {
namespace {

enum class Extreme { smallest, largest };

// The value that every other beats.
template <typename T>
constexpr T worst(Extreme extreme) {
  using Limits = std::numeric_limits<T>;
  if constexpr (Limits::has_infinity) {
    return extreme == Extreme::largest ? -Limits::infinity() : Limits::infinity();
  }
  return extreme == Extreme::largest ? Limits::lowest() : Limits::max();
}

template <Extreme kExtreme, typename T>
void fold_extreme(AxisSplit split, const T* values, T* out) {
  const auto better = [](T best, T value) {
    return kExtreme == Extreme::largest ? math::maximum(best, value) : math::minimum(best, value);
  };
  fold(
      split, worst<T>(kExtreme), [=](int64_t element, int64_t) { return values[element]; }, better,
      out);
}

template <Extreme kExtreme, typename T>
void find_extreme(const Context& ctx, const Tensor& x, const IntArray& axis, Tensor* out) {
  // Loops over bytes vectorise, and loops over bools do not.
  using Element = std::conditional_t<std::is_same_v<T, bool>, uint8_t, T>;
  const Reduction reduction(x.shape(), axis);
  const Tensor arranged = reduction.arranged(ctx, x);
  fold_extreme<kExtreme>(reduction.split(), reinterpret_cast<const Element*>(arranged.data<T>()),
                         reinterpret_cast<Element*>(out->data<T>()));
}

template <Extreme kExtreme>
void find_truth(const Context& ctx, const Tensor& x, const IntArray& axis, Tensor* out) {
  if (x.numel() == 0) return ctx.fill(kExtreme == Extreme::smallest, out);
  find_extreme<kExtreme, bool>(ctx, ctx.contiguous(x, DType::boolean), axis, out);
}

// As in torch, the NaNs tie for max and min. For amax and amin nothing ties with a NaN, and then
// every element's gradient is NaN.
enum class AtNan { ties, spoils };

template <AtNan kAtNan, typename T>
void share_among_ties(const Context& ctx, const Tensor& x, const Tensor& out,
                      const Tensor& out_grad, const Reduction& reduction, Tensor* x_grad) {
  const Tensor arranged = reduction.arranged(ctx, x);
  const auto is_tied = [values = arranged.data<T>(), extreme = out.data<T>()](int64_t element,
                                                                              int64_t slot) {
    const T value = values[element];
    return (value == extreme[slot]) | (kAtNan == AtNan::ties && value != value);
  };
  Tensor counts = ctx.empty(out.shape(), DType::int64);
  fold<int64_t>(reduction.split(), 0, is_tied, std::plus<int64_t>(), counts.data<int64_t>());
  const Tensor tie_counts = ctx.contiguous(counts, x.dtype());
  Tensor result = reduction.gradient_buffer(ctx, *x_grad);
  for_each_element(reduction.split(), [=, ties = tie_counts.data<T>(), g = out_grad.data<T>(),
                                       dx = result.data<T>()](int64_t element, int64_t slot) {
    const T share = g[slot] / ties[slot];
    const T other = ties[slot] == 0 ? std::numeric_limits<T>::quiet_NaN() : 0;
    dx[element] = is_tied(element, slot) ? share : other;
  });
  reduction.commit(ctx, result, x_grad);
}

}  // namespace

template <typename T>
void max(const Context& ctx, const Tensor& x, const IntArray& axis, Tensor* out) {
  find_extreme<Extreme::largest, T>(ctx, x, axis, out);
}
OPWRIGHT_INSTANTIATE(max);

template <typename T>
void max_grad(const Context& ctx, const Tensor& x, const Tensor& out, const Tensor& out_grad,
              const IntArray& axis, bool reduce_all, Tensor* x_grad) {
  share_among_ties<AtNan::ties, T>(ctx, x, out, out_grad, Reduction(x.shape(), axis, reduce_all),
                                   x_grad);
}
OPWRIGHT_INSTANTIATE(max_grad);

template <typename T>
void min(const Context& ctx, const Tensor& x, const IntArray& axis, Tensor* out) {
  find_extreme<Extreme::smallest, T>(ctx, x, axis, out);
}
OPWRIGHT_INSTANTIATE(min);

template <typename T>
void amax_grad(const Context& ctx, const Tensor& x, const Tensor& out, const Tensor& out_grad,
               const IntArray& axis, bool reduce_all, Tensor* x_grad) {
  share_among_ties<AtNan::spoils, T>(ctx, x, out, out_grad, Reduction(x.shape(), axis, reduce_all),
                                     x_grad);
}
OPWRIGHT_INSTANTIATE(amax_grad);

template <typename T>
void all(const Context& ctx, const Tensor& x, const IntArray& axis, Tensor* out) {
  find_truth<Extreme::smallest>(ctx, x, axis, out);
}
OPWRIGHT_INSTANTIATE(all);

template <typename T>
void any(const Context& ctx, const Tensor& x, const IntArray& axis, Tensor* out) {
  find_truth<Extreme::largest>(ctx, x, axis, out);
}
OPWRIGHT_INSTANTIATE(any);

}  // namespace kernels

namespace {

// Where nothing is tied, the gradient is NaN.
Tensor share_among(const Tensor& tied, const Tensor& out_grad, const IntArray& axis,
                   bool reduce_all) {
  const Tensor ties = sum_keeping_axes(tied, axis, reduce_all);
  const Tensor g = with_kept_axes(out_grad, tied, axis, reduce_all);
  const Tensor others = ops::where(ties == 0, constant(__builtin_nan(""), g), constant(0, g));
  return ops::where(tied, g / ops::cast(ties, g.dtype()), others);
}

}  // namespace

void composite::max_grad(const Tensor& x, const Tensor& out, const Tensor& out_grad,
                         const IntArray& axis, bool, bool reduce_all, Tensor* x_grad) {
  const Tensor extreme = with_kept_axes(out, x, axis, reduce_all);
  *x_grad = share_among(ops::logical_or(x == extreme, ops::isnan(x)), out_grad, axis, reduce_all);
}

void composite::amax_grad(const Tensor& x, const Tensor& out, const Tensor& out_grad,
                          const IntArray& axis, bool, bool reduce_all, Tensor* x_grad) {
  const Tensor extreme = with_kept_axes(out, x, axis, reduce_all);
  *x_grad = share_among(x == extreme, out_grad, axis, reduce_all);
}

}  // namespace opwright
