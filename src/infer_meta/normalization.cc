#include "ops/normalization/normalization.h"

#include "opwright/op/batch_norm.h"
#include "opwright/op/layer_norm.h"
#include "opwright/op/sync_batch_norm_.h"

namespace opwright::infer_meta {
namespace {

void expect_epsilon(double epsilon) {
  if (!(epsilon >= 0)) throw ValueError("epsilon must be at least 0, but is ", epsilon);
}

void expect_if_given(const char* argument, const MetaTensor& tensor, const Shape& shape) {
  if (!tensor) return;
  expect_floating(argument, tensor);
  expect_shape(argument, tensor, shape);
}

// Checks what batch_norm and its gradient share, and returns the shape of a channel statistic.
Shape channels_of(const MetaTensor& x, const MetaTensor& scale, const MetaTensor& bias,
                  double epsilon, const std::string& data_format) {
  expect_floating("x", x);
  expect_epsilon(epsilon);
  const Shape channels{x.dim(support::channel_axis(x.shape(), data_format))};
  expect_if_given("scale", scale, channels);
  expect_if_given("bias", bias, channels);
  return channels;
}

}  // namespace

void LayerNormInferMeta(const MetaTensor& x, const MetaTensor& scale, const MetaTensor& bias,
                        double epsilon, int begin_norm_axis, MetaTensor* out, MetaTensor* mean,
                        MetaTensor* variance) {
  expect_floating("x", x);
  expect_epsilon(epsilon);
  const Shape& shape = x.shape();
  const auto split = shape.begin() + normalize_axis(begin_norm_axis, x.rank(), "begin_norm_axis");
  const Shape normalized(split, shape.end());
  const Shape flat{numel_of(normalized)};
  expect_if_given("scale", scale, scale.rank() == 1 ? flat : normalized);
  expect_if_given("bias", bias, bias.rank() == 1 ? flat : normalized);
  *out = x;
  *mean = *variance = MetaTensor(Shape(shape.begin(), split), widened(x.dtype()));
}

void BatchNormInferMeta(const MetaTensor& x, const MetaTensor& mean, const MetaTensor& variance,
                        const MetaTensor& scale, const MetaTensor& bias, double epsilon,
                        const std::string& data_format, MetaTensor* out, MetaTensor* mean_out,
                        MetaTensor* variance_out, MetaTensor* saved_mean,
                        MetaTensor* saved_variance, MetaTensor* /*reserve_space*/) {
  const Shape channels = channels_of(x, scale, bias, epsilon, data_format);
  expect_if_given("mean", mean, channels);
  expect_if_given("variance", variance, channels);
  *out = x;
  *mean_out = mean;
  *variance_out = variance;
  *saved_mean = *saved_variance = MetaTensor(channels, widened(x.dtype()));
}

void BatchNormGradInferMeta(const MetaTensor& x, const MetaTensor& scale, const MetaTensor& bias,
                            const MetaTensor& mean_out, const MetaTensor& variance_out,
                            const MetaTensor& saved_mean, const MetaTensor& saved_variance,
                            const MetaTensor& out_grad, double epsilon,
                            const std::string& data_format, bool is_test, bool use_global_stats,
                            bool trainable_statistics, MetaTensor* x_grad, MetaTensor* scale_grad,
                            MetaTensor* bias_grad) {
  SyncBatchNormGradInferMeta(x, scale, bias, saved_mean, saved_variance, out_grad, epsilon,
                             data_format, x_grad, scale_grad, bias_grad);
  expect_if_given("mean_out", mean_out, saved_mean.shape());
  expect_if_given("variance_out", variance_out, saved_mean.shape());
  if (support::uses_running_statistics(is_test, use_global_stats, trainable_statistics) &&
      !(mean_out && variance_out)) {
    throw TypeError(mean_out ? "variance_out" : "mean_out",
                    " must be a tensor when the running statistics are used, but is None");
  }
}

void SyncBatchNormGradInferMeta(const MetaTensor& x, const MetaTensor& scale,
                                const MetaTensor& bias, const MetaTensor& saved_mean,
                                const MetaTensor& saved_variance, const MetaTensor& out_grad,
                                double epsilon, const std::string& data_format, MetaTensor* x_grad,
                                MetaTensor* scale_grad, MetaTensor* bias_grad) {
  const Shape channels = channels_of(x, scale, bias, epsilon, data_format);
  expect_if_given("saved_mean", saved_mean, channels);
  expect_if_given("saved_variance", saved_variance, channels);
  expect_shape("out_grad", out_grad, x.shape());
  *x_grad = x;
  *scale_grad = scale;
  *bias_grad = bias;
}

}  // namespace opwright::infer_meta
