#include "ops/normalization/normalization.h"

#include <cmath>

#include "opwright/dygraph_functions.h"
#include "opwright/op/batch_norm.h"
#include "opwright/op/layer_norm.h"
#include "opwright/op/sync_batch_norm_.h"
#include "opwright/operators.h"

namespace opwright::composite {
namespace {

// The shapes in which a normalisation's statistics and parameters broadcast against x.
struct Grouping {
  static Grouping by_row(const Tensor& x, const Tensor& mean) {
    Shape statistics = mean.shape();
    while (statistics.size() < x.shape().size()) statistics.push_back(1);
    return {statistics, Shape(x.shape().begin() + mean.rank(), x.shape().end()), size(x, mean)};
  }

  static Grouping by_channel(const Tensor& x, const Tensor& mean, const std::string& data_format) {
    Shape channels;
    while (channels.size() < x.shape().size()) channels.push_back(1);
    channels[support::channel_axis(x.shape(), data_format)] = mean.numel();
    return {channels, channels, size(x, mean)};
  }

  static int64_t size(const Tensor& x, const Tensor& mean) {
    return x.numel() > 0 ? x.numel() / mean.numel() : 1;
  }

  Tensor spread(const Tensor& statistic) const { return ops::reshape(statistic, statistics); }
  // It divides first, as the sum could overflow.
  Tensor average(const Tensor& values) const { return sum_to(values / count, statistics); }

  Shape statistics;
  Shape parameters;
  // How many elements each statistic is taken over.
  int64_t count;
};

// Where statistics are within the limits that the kernels have for them.
template <typename T>
Tensor within_limits(const Tensor& mean, const Tensor& inverse) {
  using Limits = support::NormLimits<T>;
  return ops::logical_and(
      ops::abs(mean) * inverse <= Limits::kFarthestMean,
      ops::logical_and(inverse >= Limits::kLeastInverse, inverse <= Limits::kGreatestInverse));
}

Tensor statistics_serve(const Tensor& mean, const Tensor& inverse_deviation) {
  const auto test = mean.dtype() == DType::float64 ? within_limits<double> : within_limits<float>;
  return test(mean.detach(), inverse_deviation.detach());
}

// x less its mean, whose rounding error is taken off too unless the mean `serves`.
Tensor centered_on(const Grouping& groups, const Tensor& x, const Tensor& mean,
                   const Tensor& serves) {
  const Tensor rough = x - groups.spread(mean);
  return rough - ops::where(groups.spread(serves), constant(0, rough), groups.average(rough));
}

// 1 / sqrt(variance + epsilon), from values that are scaled so that their squares stay in range.
Tensor inverse_deviation_of(const Grouping& groups, const Tensor& centered, double epsilon) {
  const Tensor root = ops::full({}, std::sqrt(epsilon), centered.dtype(), centered.place());
  const Tensor spread = ops::maximum(groups.average(ops::abs(centered.detach())), root);
  const Tensor unit = ops::where(spread == 0, constant(1, spread), spread);
  const Tensor scaled = centered / unit, floor = root / unit;
  return ops::rsqrt(groups.average(scaled * scaled) + floor * floor) / unit;
}

// `frozen` says that the statistics did not come from x.
void normalization_grad(const Grouping& groups, const Tensor& centered, const Tensor& scale,
                        const Tensor& bias, const Tensor& factor, bool frozen,
                        const Tensor& out_grad, Tensor* x_grad, Tensor* scale_grad,
                        Tensor* bias_grad) {
  if (bias_grad) *bias_grad = ops::reshape(sum_to(out_grad, groups.parameters), bias.shape());
  if (!x_grad && !scale_grad) return;
  const Tensor normalized = centered * factor;
  if (scale_grad) {
    *scale_grad = ops::reshape(sum_to(out_grad * normalized, groups.parameters), scale.shape());
  }
  if (!x_grad) return;
  const Tensor g = scale ? out_grad * ops::reshape(scale, groups.parameters) : out_grad;
  *x_grad =
      factor * (frozen ? g : g - groups.average(g) - normalized * groups.average(g * normalized));
}

void channels_grad(const Tensor& x, const std::string& data_format, const Tensor& scale,
                   const Tensor& bias, const Tensor& mean, const Tensor& inverse_deviation,
                   bool frozen, const Tensor& out_grad, Tensor* x_grad, Tensor* scale_grad,
                   Tensor* bias_grad) {
  const Grouping groups = Grouping::by_channel(x, mean, data_format);
  const Tensor centered =
      frozen ? x - groups.spread(mean)
             : centered_on(groups, x, mean, statistics_serve(mean, inverse_deviation));
  normalization_grad(groups, centered, scale, bias, groups.spread(inverse_deviation), frozen,
                     out_grad, x_grad, scale_grad, bias_grad);
}

// What reaches x from the gradients of its mean and its variance, either of which may be absent.
Tensor through_moments(const Grouping& groups, const Tensor& x, const Tensor& mean,
                       const Tensor& mean_grad, const Tensor& variance_grad) {
  Tensor total = ops::full_like(x, 0, mean.dtype());
  if (mean_grad) total = total + groups.spread(mean_grad);
  if (variance_grad) {
    const Tensor rough = x - groups.spread(mean);
    total = total + (rough - groups.average(rough)) * groups.spread(2 * variance_grad);
  }
  return total / groups.count;
}

}  // namespace

void layer_norm_grad(const Tensor& x, const Tensor& scale, const Tensor& bias, const Tensor& mean,
                     const Tensor& variance, const Tensor& out_grad, double epsilon, int,
                     Tensor* x_grad, Tensor* scale_grad, Tensor* bias_grad) {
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

void layer_norm_through_statistics(const Tensor& x, const Tensor& mean, const Tensor& mean_grad,
                                   const Tensor& variance_grad, Tensor* x_grad) {
  if (!x_grad) return;
  *x_grad = through_moments(Grouping::by_row(x, mean), x, mean, mean_grad, variance_grad);
}

void batch_norm_grad(const Tensor& x, const Tensor& scale, const Tensor& bias,
                     const Tensor& mean_out, const Tensor& variance_out, const Tensor& saved_mean,
                     const Tensor& saved_variance, const Tensor& /*reserve_space*/,
                     const Tensor& out_grad, double /*momentum*/, double epsilon,
                     const std::string& data_format, bool is_test, bool use_global_stats,
                     bool trainable_statistics, Tensor* x_grad, Tensor* scale_grad,
                     Tensor* bias_grad) {
  const bool frozen =
      support::uses_running_statistics(is_test, use_global_stats, trainable_statistics);
  channels_grad(x, data_format, scale, bias, frozen ? mean_out : saved_mean,
                frozen ? ops::rsqrt(variance_out + epsilon) : saved_variance, frozen, out_grad,
                x_grad, scale_grad, bias_grad);
}

void sync_batch_norm_grad(const Tensor& x, const Tensor& scale, const Tensor& bias,
                          const Tensor& saved_mean, const Tensor& saved_variance,
                          const Tensor& /*reserve_space*/, const Tensor& out_grad,
                          double /*momentum*/, double /*epsilon*/, const std::string& data_format,
                          bool is_test, bool use_global_stats, bool trainable_statistics,
                          Tensor* x_grad, Tensor* scale_grad, Tensor* bias_grad) {
  channels_grad(x, data_format, scale, bias, saved_mean, saved_variance,
                support::uses_running_statistics(is_test, use_global_stats, trainable_statistics),
                out_grad, x_grad, scale_grad, bias_grad);
}

void batch_norm_through_statistics(const Tensor& x, const Tensor& saved_mean,
                                   const Tensor& saved_variance, const Tensor& saved_mean_grad,
                                   const Tensor& saved_variance_grad,
                                   const std::string& data_format, bool is_test,
                                   bool use_global_stats, bool trainable_statistics,
                                   Tensor* x_grad) {
  if (!x_grad) return;
  if (support::uses_running_statistics(is_test, use_global_stats, trainable_statistics)) {
    *x_grad = ops::full_like(x, 0);
    return;
  }
  // saved_variance is (variance + epsilon)^(-1/2).
  const Tensor& inverse = saved_variance;
  const Tensor variance_grad =
      saved_variance_grad ? -0.5 * saved_variance_grad * inverse * inverse * inverse : Tensor();
  *x_grad = through_moments(Grouping::by_channel(x, saved_mean, data_format), x, saved_mean,
                            saved_mean_grad, variance_grad);
}

}  // namespace opwright::composite
