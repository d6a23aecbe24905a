#include "ops/common/op.h"
#include "ops/reductions/reduction.h"

namespace opwright {

void infer_meta::CumsumInferMeta(In x, Scalar axis, bool flatten, Out out) {
  *out = MetaTensor(flatten ? Shape{x.numel()} : x.shape(),
                    x.dtype() == DType::boolean ? DType::int64 : x.dtype());
  normalize_axis(integer_of("axis", axis), out->rank());
}

namespace kernels {
namespace {

template <typename T>
void running_sum(const Tensor& x, Scalar axis, bool flatten, bool exclusive, bool reverse,
                 Tensor* out) {
  // Unsigned, so that integers wrap around.
  using Total = std::conditional_t<std::is_floating_point_v<T>, double, uint64_t>;
  if (x.numel() == 0) return;
  const AxisSplit split =
      flatten ? AxisSplit{1, x.numel(), 1} : split_at_axis(x.shape(), axis.to<int64_t>());
  const int64_t step = reverse ? -split.inner : split.inner;
  const auto add = [=, from = x.data<T>(), to = out->data<T>()](Total& total, int64_t element) {
    const Total before = total;
    total += from[element];
    to[element] = static_cast<T>(exclusive ? before : total);
  };
  for_each_column_block(split, [=](int64_t outer, int64_t first, int64_t count) {
    int64_t row = (outer * split.size + (reverse ? split.size - 1 : 0)) * split.inner + first;
    if (count == 1) {
      Total total = 0;
      for (int64_t k = 0; k < split.size; ++k, row += step) add(total, row);
      return;
    }
    Total totals[kColumnsPerBlock];
    std::fill_n(totals, count, 0);
    for (int64_t k = 0; k < split.size; ++k, row += step) {
      OPWRIGHT_INDEPENDENT
      for (int64_t i = 0; i < count; ++i) add(totals[i], row + i);
    }
  });
}

}  // namespace

template <typename T>
void cumsum(const Context& ctx, const Tensor& x, Scalar axis, bool flatten, bool exclusive,
            bool reverse, Tensor* out) {
  using Result = std::conditional_t<std::is_same_v<T, bool>, int64_t, T>;
  running_sum<Result>(ctx.contiguous(x, dtype_of<Result>), axis, flatten, exclusive, reverse, out);
}
OPWRIGHT_INSTANTIATE(cumsum);

template <typename T>
void cumsum_grad(const Context&, const Tensor& out_grad, Scalar axis, bool flatten, bool exclusive,
                 bool reverse, Tensor* x_grad) {
  running_sum<T>(out_grad, axis, flatten, exclusive, !reverse, x_grad);
}
OPWRIGHT_INSTANTIATE(cumsum_grad);

}  // namespace kernels

void composite::cumsum_grad(const Tensor& x, const Tensor& out_grad, Scalar axis, bool flatten,
                            bool exclusive, bool reverse, Tensor* x_grad) {
  *x_grad = ops::reshape(ops::cumsum(out_grad, axis, flatten, exclusive, !reverse), x.shape());
}

}  // namespace opwright
