#include "ops/common/op.h"
#include "ops/common/wide_norm.h"
#include "ops/normalization/rule_steps.h"

namespace opwright {
namespace {

// Checks what batch_norm and its gradient share, and returns the shape of a channel statistic.
Shape channels_of(In x, In scale, In bias, double epsilon, const std::string& data_format) {
  expect_floating("x", x);
  expect_epsilon(epsilon);
  const Shape channels{x.dim(channel_axis(x.shape(), data_format))};
  expect_floats("scale", scale, channels);
  expect_floats("bias", bias, channels);
  return channels;
}

}  // namespace

void infer_meta::BatchNormInferMeta(In x, In mean, In variance, In scale, In bias, double epsilon,
                                    const std::string& data_format, Out out, Out mean_out,
                                    Out variance_out, Out saved_mean, Out saved_variance,
                                    Out /*reserve_space*/) {
  const Shape channels = channels_of(x, scale, bias, epsilon, data_format);
  expect_floats("mean", mean, channels);
  expect_floats("variance", variance, channels);
  *out = x;
  *mean_out = mean;
  *variance_out = variance;
  *saved_mean = *saved_variance = MetaTensor(channels, widened(x.dtype()));
}

void infer_meta::BatchNormGradInferMeta(In x, In scale, In bias, In mean_out, In variance_out,
                                        In saved_mean, In saved_variance, In out_grad,
                                        double epsilon, const std::string& data_format,
                                        bool is_test, bool use_global_stats,
                                        bool trainable_statistics, Out x_grad, Out scale_grad,
                                        Out bias_grad) {
  SyncBatchNormGradInferMeta(x, scale, bias, saved_mean, saved_variance, out_grad, epsilon,
                             data_format, x_grad, scale_grad, bias_grad);
  expect_floats("mean_out", mean_out, saved_mean.shape());
  expect_floats("variance_out", variance_out, saved_mean.shape());
  if (uses_running_statistics(is_test, use_global_stats, trainable_statistics) &&
      !(mean_out && variance_out)) {
    throw TypeError(mean_out ? "variance_out" : "mean_out",
                    " must be a tensor when the running statistics are used, but is None");
  }
}

void infer_meta::SyncBatchNormGradInferMeta(In x, In scale, In bias, In saved_mean,
                                            In saved_variance, In out_grad, double epsilon,
                                            const std::string& data_format, Out x_grad,
                                            Out scale_grad, Out bias_grad) {
  const Shape channels = channels_of(x, scale, bias, epsilon, data_format);
  expect_floats("saved_mean", saved_mean, channels);
  expect_floats("saved_variance", saved_variance, channels);
  expect_shape("out_grad", out_grad, x.shape());
  *x_grad = x;
  *scale_grad = scale;
  *bias_grad = bias;
}

namespace kernels {
namespace {

// Adds up channels [begin, end) where the channels are last. Each tile adds up in T, and tiles add
// up in double.
template <typename T, typename Term>
void add_columns(AxisSplit split, int64_t begin, int64_t end, Term term, Paired<double>* totals) {
  constexpr int64_t kRows = 32;
  constexpr int64_t kColumns = 256;
  for (int64_t top = 0; top < split.outer; top += kRows) {
    for (int64_t left = begin; left < end; left += kColumns) {
      const int64_t width = std::min(kColumns, end - left);
      T first[kColumns] = {};
      T second[kColumns] = {};
      for (int64_t row = top; row < std::min(split.outer, top + kRows); ++row) {
        for (int64_t k = 0; k < width; ++k) {
          const Paired<T> each = term(row * split.size + left + k, left + k);
          first[k] += each.first;
          second[k] += each.second;
        }
      }
      for (int64_t k = 0; k < width; ++k) {
        totals[left + k].first += first[k];
        totals[left + k].second += second[k];
      }
    }
  }
}

// x seen as [outer, channels, inner]. Loops run along `inner`, or along the channels if those are
// last. The callbacks take an element's index and its channel.
class Channels {
 public:
  Channels(const Tensor& x, const std::string& data_format)
      : split_(split_at_axis(x.shape(), channel_axis(x.shape(), data_format))) {
    if (x.numel() == 0) split_.outer = 0;
  }

  int64_t count() const { return split_.size; }
  int64_t elements_each() const { return split_.outer * split_.inner; }

  // Calls body(channel, its elements) where the batch's statistics are too coarse in T.
  template <typename T, typename Body>
  void for_each_coarse(const T* means, const T* inverse_deviations, const Body& body) const {
    for (int64_t c = 0; c < count() && split_.outer > 0; ++c) {
      if (NormLimits<T>::hold(means[c], inverse_deviations[c])) continue;
      body(c, Group{c * split_.inner, split_.inner, split_.outer, split_.size * split_.inner});
    }
  }

  template <typename T, typename Term>
  std::vector<Paired<double>> sums(const Term& term) const {
    std::vector<Paired<double>> totals(count(), {0, 0});
    const int64_t grain = std::max<int64_t>(grain_for(elements_each()), split_.inner == 1 ? 16 : 1);
    parallel_for(count(), grain, [&](int64_t begin, int64_t end) {
      vectorized([=, split = split_, total = totals.data()] {
        if (split.inner == 1) return add_columns<T>(split, begin, end, term, total);
        for (int64_t outer = 0; outer < split.outer; ++outer) {
          for (int64_t c = begin; c < end; ++c) {
            const int64_t first = (outer * split.size + c) * split.inner;
            const Paired<double> plane =
                paired_sums<T>(split.inner, [=](int64_t i) { return term(first + i, c); });
            total[c].first += plane.first;
            total[c].second += plane.second;
          }
        }
      });
    });
    return totals;
  }

  template <typename T, typename Value>
  void write(T* out, const Value& value) const {
    const bool last = split_.inner == 1;
    const int64_t length = last ? split_.size : split_.inner;
    const int64_t rows = split_.outer * (last ? 1 : split_.size);
    parallel_for(rows, grain_for(length), [&](int64_t begin, int64_t end) {
      vectorized([=, channels = count()] {
        for (int64_t row = begin; row < end; ++row) {
          const int64_t first = row * length;
          if (last) {
            OPWRIGHT_INDEPENDENT
            for (int64_t c = 0; c < length; ++c) out[first + c] = value(first + c, c);
          } else {
            OPWRIGHT_INDEPENDENT
            for (int64_t i = first; i < first + length; ++i) out[i] = value(i, row % channels);
          }
        }
      });
    });
  }

 private:
  AxisSplit split_;
};

template <typename T>
std::vector<T> values_or(const Tensor& given, int64_t count, T absent) {
  if (!given) return std::vector<T>(count, absent);
  return {given.data<T>(), given.data<T>() + count};
}

template <typename T>
std::vector<T> inverse_deviations(const Tensor& variance, double epsilon) {
  std::vector<T> values = values_or<T>(variance, variance.numel(), 0);
  for (T& value : values) value = 1 / std::sqrt(value + epsilon);
  return values;
}

// Each channel's mean and biased variance.
template <typename T>
std::vector<Paired<double>> batch_moments(const Channels& channels, const T* x) {
  const int64_t count = channels.elements_each();
  std::vector<T> guesses(channels.count());
  const auto distance = [x, guess = guesses.data()](int64_t i, int64_t c) {
    return Paired<T>{x[i] - guess[c], (x[i] - guess[c]) * (x[i] - guess[c])};
  };
  // The first pass finds a centre about which the second loses no digits.
  std::vector<Paired<double>> moments;
  for (int pass = 0; pass < 2; ++pass) {
    moments = channels.sums<T>(distance);
    for (int64_t c = 0; c < channels.count(); ++c) {
      moments[c] = moments_about(guesses[c], moments[c], count);
      guesses[c] = moments[c].first;
    }
  }
  return moments;
}

template <typename T>
void plain_gradients(const Channels& channels, const T* from, const Tensor& scale, const T* center,
                     const T* inverses, bool frozen, const T* g, Tensor* x_grad, Tensor* scale_grad,
                     Tensor* bias_grad) {
  const int64_t count = channels.count();
  const auto normalized = [=](int64_t i, int64_t c) { return (from[i] - center[c]) * inverses[c]; };
  std::vector<T> shifts(count);
  std::vector<T> slopes(count);
  if (!frozen || scale_grad || bias_grad) {
    const std::vector<Paired<double>> sums = channels.sums<T>(
        [=](int64_t i, int64_t c) { return Paired<T>{g[i], g[i] * normalized(i, c)}; });
    for (int64_t c = 0; c < count; ++c) {
      if (bias_grad) bias_grad->data<T>()[c] = sums[c].first;
      if (scale_grad) scale_grad->data<T>()[c] = sums[c].second;
      shifts[c] = sums[c].first / channels.elements_each();
      slopes[c] = sums[c].second / channels.elements_each();
    }
  }
  if (!x_grad) return;
  std::vector<T> factors = values_or<T>(scale, count, 1);
  for (int64_t c = 0; c < count; ++c) factors[c] *= inverses[c];
  const T* factor = factors.data();
  if (frozen) {
    channels.write(x_grad->data<T>(), [=](int64_t i, int64_t c) { return g[i] * factor[c]; });
    return;
  }
  channels.write(x_grad->data<T>(),
                 [=, shift = shifts.data(), slope = slopes.data()](int64_t i, int64_t c) {
                   return (g[i] - shift[c] - normalized(i, c) * slope[c]) * factor[c];
                 });
}

// `frozen` says that the statistics did not come from x.
template <typename T>
void gradients(const Channels& channels, const T* from, const Tensor& scale, const T* center,
               const T* inverses, bool frozen, const T* g, Tensor* x_grad, Tensor* scale_grad,
               Tensor* bias_grad) {
  plain_gradients(channels, from, scale, center, inverses, frozen, g, x_grad, scale_grad,
                  bias_grad);
  if (frozen) return;
  channels.for_each_coarse(center, inverses, [&](int64_t c, Group group) {
    WideNorm<T> norm(from, group, 0);
    norm.inverse_deviation = inverses[c];
    if (scale_grad) {
      scale_grad->data<T>()[c] = norm.sum([&](int64_t i) { return g[i] * norm.normalized(i); });
    }
    const T weight = scale ? scale.data<T>()[c] : 1;
    if (x_grad) norm.backward([&](int64_t i) { return g[i] * weight; }, x_grad->data<T>());
  });
}

}  // namespace

template <typename T>
void batch_norm(const Context& ctx, const Tensor& x, Tensor& mean, Tensor& variance,
                const Tensor& scale, const Tensor& bias, bool is_test, double momentum,
                double epsilon, const std::string& data_format, bool use_global_stats,
                bool trainable_statistics, Tensor* out, Tensor* /*mean_out*/,
                Tensor* /*variance_out*/, Tensor* saved_mean, Tensor* saved_variance,
                Tensor* /*reserve_space*/) {
  const Channels channels(x, data_format);
  const int64_t count = channels.count();
  const T* from = x.data<T>();
  const bool frozen = uses_running_statistics(is_test, use_global_stats, trainable_statistics);
  std::vector<Paired<double>> moments;
  if (frozen) {
    ctx.fill(0, saved_mean);
    ctx.fill(0, saved_variance);
  } else {
    moments = batch_moments(channels, from);
    for (int64_t c = 0; c < count; ++c) {
      saved_mean->data<T>()[c] = moments[c].first;
      saved_variance->data<T>()[c] = 1 / std::sqrt(moments[c].second + epsilon);
    }
  }
  const T* center = frozen ? mean.data<T>() : saved_mean->data<T>();
  std::vector<T> factors =
      frozen ? inverse_deviations<T>(variance, epsilon) : values_or<T>(*saved_variance, count, 0);
  for (int64_t c = 0; scale && c < count; ++c) factors[c] *= scale.data<T>()[c];
  const std::vector<T> shifts = values_or<T>(bias, count, 0);
  channels.write(out->data<T>(),
                 [=, factor = factors.data(), shift = shifts.data()](int64_t i, int64_t c) {
                   return (from[i] - center[c]) * factor[c] + shift[c];
                 });
  // An empty batch says nothing about the statistics.
  if (frozen || x.numel() == 0) return;
  channels.for_each_coarse(center, saved_variance->data<T>(), [&](int64_t c, Group group) {
    const WideNorm<T> norm(from, group, epsilon);
    moments[c].first = norm.mean();
    moments[c].second = norm.variance;
    saved_mean->data<T>()[c] = norm.mean();
    saved_variance->data<T>()[c] = norm.inverse_deviation;
    const T weight = scale ? scale.data<T>()[c] : 1;
    group.for_each(
        [&, to = out->data<T>()](int64_t i) { to[i] = norm.normalized(i) * weight + shifts[c]; });
  });
  for (int64_t c = 0; c < count; ++c) {
    T& running_mean = mean.data<T>()[c];
    T& running_variance = variance.data<T>()[c];
    running_mean = running_mean * momentum + moments[c].first * (1 - momentum);
    running_variance = running_variance * momentum + moments[c].second * (1 - momentum);
  }
}
OPWRIGHT_INSTANTIATE(batch_norm);

template <typename T>
void batch_norm_grad(const Context&, const Tensor& x, const Tensor& scale, const Tensor& mean_out,
                     const Tensor& variance_out, const Tensor& saved_mean,
                     const Tensor& saved_variance, const Tensor& out_grad, double epsilon,
                     const std::string& data_format, bool is_test, bool use_global_stats,
                     bool trainable_statistics, Tensor* x_grad, Tensor* scale_grad,
                     Tensor* bias_grad) {
  const bool frozen = uses_running_statistics(is_test, use_global_stats, trainable_statistics);
  const std::vector<T> inverses = frozen ? inverse_deviations<T>(variance_out, epsilon)
                                         : values_or<T>(saved_variance, saved_variance.numel(), 0);
  gradients(Channels(x, data_format), x.data<T>(), scale,
            (frozen ? mean_out : saved_mean).data<T>(), inverses.data(), frozen, out_grad.data<T>(),
            x_grad, scale_grad, bias_grad);
}
OPWRIGHT_INSTANTIATE(batch_norm_grad);

template <typename T>
void sync_batch_norm(const Context& ctx, const Tensor& x, Tensor& mean, Tensor& variance,
                     const Tensor& scale, const Tensor& bias, bool is_test, double momentum,
                     double epsilon, const std::string& data_format, bool use_global_stats,
                     bool trainable_statistics, Tensor* out, Tensor* mean_out, Tensor* variance_out,
                     Tensor* saved_mean, Tensor* saved_variance, Tensor* reserve_space) {
  batch_norm<T>(ctx, x, mean, variance, scale, bias, is_test, momentum, epsilon, data_format,
                use_global_stats, trainable_statistics, out, mean_out, variance_out, saved_mean,
                saved_variance, reserve_space);
  if (!uses_running_statistics(is_test, use_global_stats, trainable_statistics)) return;
  // The gradient is not given the running statistics, so the saved ones carry them.
  const std::vector<T> inverses = inverse_deviations<T>(variance, epsilon);
  std::copy_n(mean.data<T>(), mean.numel(), saved_mean->data<T>());
  std::copy(inverses.begin(), inverses.end(), saved_variance->data<T>());
}
OPWRIGHT_INSTANTIATE(sync_batch_norm);

template <typename T>
void sync_batch_norm_grad(const Context&, const Tensor& x, const Tensor& scale,
                          const Tensor& saved_mean, const Tensor& saved_variance,
                          const Tensor& out_grad, const std::string& data_format, bool is_test,
                          bool use_global_stats, bool trainable_statistics, Tensor* x_grad,
                          Tensor* scale_grad, Tensor* bias_grad) {
  gradients(Channels(x, data_format), x.data<T>(), scale, saved_mean.data<T>(),
            saved_variance.data<T>(),
            uses_running_statistics(is_test, use_global_stats, trainable_statistics),
            out_grad.data<T>(), x_grad, scale_grad, bias_grad);
}
OPWRIGHT_INSTANTIATE(sync_batch_norm_grad);

}  // namespace kernels

namespace {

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

}  // namespace

void composite::batch_norm_grad(const Tensor& x, const Tensor& scale, const Tensor& bias,
                                const Tensor& mean_out, const Tensor& variance_out,
                                const Tensor& saved_mean, const Tensor& saved_variance,
                                const Tensor& /*reserve_space*/, const Tensor& out_grad,
                                double /*momentum*/, double epsilon, const std::string& data_format,
                                bool is_test, bool use_global_stats, bool trainable_statistics,
                                Tensor* x_grad, Tensor* scale_grad, Tensor* bias_grad) {
  const bool frozen = uses_running_statistics(is_test, use_global_stats, trainable_statistics);
  channels_grad(x, data_format, scale, bias, frozen ? mean_out : saved_mean,
                frozen ? ops::rsqrt(variance_out + epsilon) : saved_variance, frozen, out_grad,
                x_grad, scale_grad, bias_grad);
}

void composite::sync_batch_norm_grad(const Tensor& x, const Tensor& scale, const Tensor& bias,
                                     const Tensor& saved_mean, const Tensor& saved_variance,
                                     const Tensor& /*reserve_space*/, const Tensor& out_grad,
                                     double /*momentum*/, double /*epsilon*/,
                                     const std::string& data_format, bool is_test,
                                     bool use_global_stats, bool trainable_statistics,
                                     Tensor* x_grad, Tensor* scale_grad, Tensor* bias_grad) {
  channels_grad(x, data_format, scale, bias, saved_mean, saved_variance,
                uses_running_statistics(is_test, use_global_stats, trainable_statistics), out_grad,
                x_grad, scale_grad, bias_grad);
}

void composite::batch_norm_through_statistics(const Tensor& x, const Tensor& saved_mean,
                                              const Tensor& saved_variance,
                                              const Tensor& saved_mean_grad,
                                              const Tensor& saved_variance_grad,
                                              const std::string& data_format, bool is_test,
                                              bool use_global_stats, bool trainable_statistics,
                                              Tensor* x_grad) {
  if (!x_grad) return;
  if (uses_running_statistics(is_test, use_global_stats, trainable_statistics)) {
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

}  // namespace opwright
