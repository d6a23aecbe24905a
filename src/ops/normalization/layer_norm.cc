#include "ops/common/layer_norm_rows.h"
#include "ops/common/op.h"
#include "ops/normalization/rule_steps.h"

namespace opwright {

void infer_meta::LayerNormInferMeta(In x, In scale, In bias, double epsilon, int begin_norm_axis,
                                    Out out, Out mean, Out variance) {
  expect_floating("x", x);
  expect_epsilon(epsilon);
  const Shape& shape = x.shape();
  const auto split = shape.begin() + normalize_axis(begin_norm_axis, x.rank(), "begin_norm_axis");
  const Shape normalized(split, shape.end());
  const Shape flat{numel_of(normalized)};
  expect_floats("scale", scale, scale.rank() == 1 ? flat : normalized);
  expect_floats("bias", bias, bias.rank() == 1 ? flat : normalized);
  *out = x;
  *mean = *variance = MetaTensor(Shape(shape.begin(), split), widened(x.dtype()));
}

namespace kernels {

template <typename T>
void layer_norm(const Context& ctx, const Tensor& x, const Tensor& scale, const Tensor& bias,
                double epsilon, Tensor* out, Tensor* mean, Tensor* variance) {
  const int64_t rows = mean->numel();
  if (rows == 0) return;
  const int64_t length = x.numel() / rows;
  const Tensor scales = or_filled<T>(ctx, scale, length, 1);
  const Tensor biases = or_filled<T>(ctx, bias, length, 0);
  const RowNorm<T> norm{scales.data<T>(), length, epsilon};
  const T* inputs = x.data<T>();
  const T* b = biases.data<T>();
  T* outputs = out->data<T>();
  T* means = mean->data<T>();
  T* variances = variance->data<T>();
  const int64_t batch = norm.batch();
  parallel_for(rows, grain_for(length), [=](int64_t begin, int64_t end) {
    vectorized([=] {
      for (int64_t row = begin; row < end; row += batch) {
        norm.forward(std::min(batch, end - row), inputs + row * length, b, outputs + row * length,
                     means + row, variances + row);
      }
    });
  });
}
OPWRIGHT_INSTANTIATE(layer_norm);

template <typename T>
void layer_norm_grad(const Context& ctx, const Tensor& x, const Tensor& scale, const Tensor& mean,
                     const Tensor& variance, const Tensor& out_grad, double epsilon, Tensor* x_grad,
                     Tensor* scale_grad, Tensor* bias_grad) {
  if (x.numel() == 0) {
    if (scale_grad) ctx.fill(0, scale_grad);
    if (bias_grad) ctx.fill(0, bias_grad);
    return;
  }
  const int64_t length = x.numel() / mean.numel();
  const RowBlocks blocks(mean.numel(), length);
  ColumnSums<T> scale_sums(ctx, scale_grad, blocks);
  ColumnSums<T> bias_sums(ctx, bias_grad, blocks);
  const Tensor scales = or_filled<T>(ctx, scale, length, 1);
  const RowNorm<T> norm{scales.data<T>(), length, epsilon};
  const T* inputs = x.data<T>();
  const T* incoming = out_grad.data<T>();
  const T* means = mean.data<T>();
  const T* variances = variance.data<T>();
  T* results = x_grad ? x_grad->data<T>() : nullptr;
  blocks.for_each([&](int64_t block, int64_t begin, int64_t end) {
    T* dw = scale_sums.start_block(block);
    T* db = bias_sums.start_block(block);
    vectorized([=] {
      for (int64_t row = begin; row < end; ++row) {
        const int64_t at = row * length;
        norm.backward(inputs + at, means[row], variances[row], incoming + at,
                      results ? results + at : nullptr, dw, db);
      }
    });
  });
  scale_sums.finish(ctx);
  bias_sums.finish(ctx);
}
OPWRIGHT_INSTANTIATE(layer_norm_grad);

}  // namespace kernels

namespace {

// 1 / sqrt(variance + epsilon), from values that are scaled so that their squares stay in range.
Tensor inverse_deviation_of(const Grouping& groups, const Tensor& centered, double epsilon) {
  const Tensor root = ops::full({}, std::sqrt(epsilon), centered.dtype(), centered.place());
  const Tensor spread = ops::maximum(groups.average(ops::abs(centered.detach())), root);
  const Tensor unit = ops::where(spread == 0, constant(1, spread), spread);
  const Tensor scaled = centered / unit, floor = root / unit;
  return ops::rsqrt(groups.average(scaled * scaled) + floor * floor) / unit;
}

}  // namespace

void composite::layer_norm_grad(const Tensor& x, const Tensor& scale, const Tensor& bias,
                                const Tensor& mean, const Tensor& variance, const Tensor& out_grad,
                                double epsilon, int, Tensor* x_grad, Tensor* scale_grad,
                                Tensor* bias_grad) {
  const Grouping groups = Grouping::by_row(x, mean);
  const Tensor serves = statistics_serve(mean, ops::rsqrt(variance.detach() + epsilon));
  const Tensor centered = centered_on(groups, x, mean, serves);
  // A variance that does not serve may be zero, which would send NaN back through rsqrt.
  const Tensor saved = ops::rsqrt(ops::where(serves, variance + epsilon, constant(1, variance)));
  const Tensor factor = ops::where(groups.spread(serves), groups.spread(saved),
                                   inverse_deviation_of(groups, centered, epsilon));
  normalization_grad(groups, centered, scale, bias, factor, false, out_grad, x_grad, scale_grad,
                     bias_grad);
}

void composite::layer_norm_through_statistics(const Tensor& x, const Tensor& mean,
                                              const Tensor& mean_grad, const Tensor& variance_grad,
                                              Tensor* x_grad) {
  if (!x_grad) return;
  *x_grad = through_moments(Grouping::by_row(x, mean), x, mean, mean_grad, variance_grad);
}

}  // namespace opwright
