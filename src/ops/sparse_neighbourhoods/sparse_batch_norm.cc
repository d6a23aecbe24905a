#include "ops/sparse_neighbourhoods/rulebook.h"
#include "opwright/op/batch_norm.h"
#include "opwright/op/sparse_batch_norm_.h"
#include "opwright/op/sparse_conv3d.h"
#include "opwright/op/sparse_maxpool.h"

namespace opwright::infer_meta::sparse {
namespace {

using namespace support;
using In = const MetaTensor&;
using Out = MetaTensor*;

void describe_rules(const SiteWindow& window, Out rulebook, Out counter) {
  *rulebook = MetaTensor::deferred(DType::int64);
  *counter = {{window.volume()}, DType::int64};
}

void expect_rules(In rulebook, In counter, int64_t volume) {
  expect_indices("rulebook", rulebook);
  expect_indices("counter", counter);
  if (rulebook.rank() != 2 || rulebook.dim(0) != 3) {
    throw ValueError("rulebook must have shape [3, rules], but has ", rulebook.shape());
  }
  expect_shape("counter", counter, {volume});
}

Shape window_of(In kernel) { return Shape(kernel.shape().begin(), kernel.shape().end() - 2); }

// A dense x is left for the choice of kernel to refuse.
MetaTensor stored_values(In x) {
  if (!x.pattern()) return x;
  if (x.pattern().rank() == x.rank()) {
    throw ValueError("x must have dense channels, but all its ", x.rank(), " axes are sparse");
  }
  return {x.values_shape(), x.dtype()};
}

}  // namespace

void Conv3dInferMeta(In x, In kernel, const IntArray& paddings, const IntArray& dilations,
                     const IntArray& strides, int groups, bool subm, Out out, Out rulebook,
                     Out counter) {
  expect_sites("x", x);
  expect_floating("kernel", kernel);
  if (groups < 1) throw ValueError("groups must be positive, but is ", groups);
  if (kernel.rank() != x.rank() || x.dim(-1) % groups || kernel.dim(-1) % groups ||
      kernel.dim(-2) != x.dim(-1) / groups) {
    throw ValueError("kernel must have ", x.rank() - 2, " spatial axes, then x's ", x.dim(-1),
                     " channels / groups, then a multiple of groups, but has shape ",
                     kernel.shape(), " and groups is ", groups);
  }
  const SiteWindow window(x, "kernel's window", window_of(kernel), paddings, dilations, strides,
                          subm);
  *out = {window.out_shape(kernel.dim(-1)), promote(x.dtype(), kernel.dtype())};
  describe_rules(window, rulebook, counter);
}

// The generated code has run the forward's checks, and has compared the shape of `out`.
void Conv3dGradInferMeta(In x, In kernel, In out, In rulebook, In counter, Out x_grad,
                         Out kernel_grad) {
  expect_sites("out", out);
  expect_rules(rulebook, counter, numel_of(window_of(kernel)));
  *x_grad = x;
  *kernel_grad = kernel;
}

void MaxpoolInferMeta(In x, const IntArray& kernel_sizes, const IntArray& paddings,
                      const IntArray& dilations, const IntArray& strides, Out out, Out rulebook,
                      Out counter) {
  expect_sites("x", x);
  const SiteWindow window(x, "kernel_sizes", kernel_sizes, paddings, dilations, strides, false);
  *out = {window.out_shape(x.dim(-1)), x.dtype()};
  describe_rules(window, rulebook, counter);
}

void MaxpoolGradInferMeta(In x, In rulebook, In counter, In out, const IntArray& kernel_sizes,
                          Out x_grad) {
  expect_sites("x", x);
  expect_sites("out", out);
  if (out.rank() != x.rank() || out.dim(0) != x.dim(0) || out.dim(-1) != x.dim(-1)) {
    throw ValueError("out must have the batch, rank and channels of x, ", x.shape(),
                     ", but has shape ", out.shape());
  }
  expect_rules(rulebook, counter, window_volume(x, "kernel_sizes", kernel_sizes));
  *x_grad = x;
}

void BatchNormInferMeta(In x, In mean, In variance, In scale, In bias, double epsilon,
                        const std::string& data_format, Out out, Out mean_out, Out variance_out,
                        Out saved_mean, Out saved_variance, Out reserve_space) {
  infer_meta::BatchNormInferMeta(stored_values(x), mean, variance, scale, bias, epsilon,
                                 data_format, out, mean_out, variance_out, saved_mean,
                                 saved_variance, reserve_space);
  *out = x;
}

void BatchNormGradInferMeta(In x, In scale, In bias, In mean_out, In variance_out, In saved_mean,
                            In saved_variance, In out_grad, double epsilon,
                            const std::string& data_format, bool is_test, bool use_global_stats,
                            bool trainable_statistics, Out x_grad, Out scale_grad, Out bias_grad) {
  expect_shape("out_grad", out_grad, x.shape());
  const MetaTensor values = stored_values(x);
  infer_meta::BatchNormGradInferMeta(
      values, scale, bias, mean_out, variance_out, saved_mean, saved_variance, values, epsilon,
      data_format, is_test, use_global_stats, trainable_statistics, x_grad, scale_grad, bias_grad);
  *x_grad = x;
}

}  // namespace opwright::infer_meta::sparse
