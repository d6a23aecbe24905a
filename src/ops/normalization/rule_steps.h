// The steps of the normalisations' composite rules.
#pragma once

#include "ops/common/normalization.h"
#include "ops/common/op.h"

namespace opwright::support {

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
    channels[channel_axis(x.shape(), data_format)] = mean.numel();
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
  using Limits = NormLimits<T>;
  return ops::logical_and(
      ops::abs(mean) * inverse <= Limits::kFarthestMean,
      ops::logical_and(inverse >= Limits::kLeastInverse, inverse <= Limits::kGreatestInverse));
}

inline Tensor statistics_serve(const Tensor& mean, const Tensor& inverse_deviation) {
  const auto test = mean.dtype() == DType::float64 ? within_limits<double> : within_limits<float>;
  return test(mean.detach(), inverse_deviation.detach());
}

// x less its mean, whose rounding error is taken off too unless the mean `serves`.
inline Tensor centered_on(const Grouping& groups, const Tensor& x, const Tensor& mean,
                          const Tensor& serves) {
  const Tensor rough = x - groups.spread(mean);
  return rough - ops::where(groups.spread(serves), constant(0, rough), groups.average(rough));
}

// `frozen` says that the statistics did not come from x.
inline void normalization_grad(const Grouping& groups, const Tensor& centered, const Tensor& scale,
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

// What reaches x from the gradients of its mean and its variance, either of which may be absent.
inline Tensor through_moments(const Grouping& groups, const Tensor& x, const Tensor& mean,
                              const Tensor& mean_grad, const Tensor& variance_grad) {
  Tensor total = ops::full_like(x, 0, mean.dtype());
  if (mean_grad) total = total + groups.spread(mean_grad);
  if (variance_grad) {
    const Tensor rough = x - groups.spread(mean);
    total = total + (rough - groups.average(rough)) * groups.spread(2 * variance_grad);
  }
  return total / groups.count;
}

}  // namespace opwright::support
