// Batch norm with a relu, and the ResNet ops over that. They are kernels, as they move the running
// statistics without returning them, which no composite can.
#include <cstdint>

#include "ops/common/normalization.h"
#include "ops/common/op.h"
#include "opwright/dygraph_grad_functions.h"

namespace opwright {
namespace {

using Given = const Tensor&;
using Result = Tensor*;
using Word = const std::string&;

void expect_relu(Word act_type) {
  if (act_type != "relu") throw ValueError("act_type must be 'relu', but is '", act_type, "'");
}

Tensor per_channel(Given x) { return x ? ops::reshape(x, {x.numel()}) : x; }

// out = relu(out + shortcut), where that may be absent.
template <typename T>
void add_and_rectify(Given shortcut, Result out) {
  T* y = out->data<T>();
  const T* z = shortcut ? shortcut.data<T>() : nullptr;
  parallel_for(out->numel(), grain_for(1), [=](int64_t begin, int64_t end) {
    vectorized([=] {
      const auto rectified = [](T value) { return value < 0 ? 0 : value; };
      for (int64_t i = begin; !z && i < end; ++i) y[i] = rectified(y[i]);
      for (int64_t i = begin; z && i < end; ++i) y[i] = rectified(y[i] + z[i]);
    });
  });
}

// A convolution and its batch norm.
struct Stage {
  int stride, padding, dilation, group;
  Word format;

  // Takes a filter's axes to those of conv2d's.
  IntArray order() const { return format == "NHWC" ? IntArray{0, 3, 1, 2} : IntArray{0, 1, 2, 3}; }

  // The tensors' names end in `suffix`. A stage that is not used must have none.
  void describe(Word suffix, bool is_used, In x, In filter, In scale, In bias, In mean, In var,
                Out conv, Out saved_mean, Out saved_invstd, Out mean_out, Out var_out) const {
    const std::pair<std::string, In> parts[] = {
        {"filter", filter}, {"scale", scale}, {"bias", bias}, {"mean", mean}, {"var", var}};
    for (const auto& [kind, part] : parts) {
      const std::string name = kind + suffix;
      if (part.defined() != is_used) throw ValueError(name, " and has_shortcut go together");
      if (!is_used) continue;
      expect_rank(name.c_str(), part, kind == "filter" ? 4 : 1, kind != "filter");
      if (kind != "filter" && part.numel() != filter.dim(0)) {
        throw ValueError(name, " must hold ", filter.dim(0), " channels, but has shape ",
                         part.shape());
      }
    }
    if (!is_used) return;
    infer_meta::ConvInferMeta(x, MetaTensor(permuted(filter.shape(), order()), x.dtype()),
                              {stride, stride}, {padding, padding}, "EXPLICIT",
                              {dilation, dilation}, group, format, conv);
    *saved_mean = *saved_invstd = scale.with_dtype(widened(x.dtype()));
    *mean_out = mean;
    *var_out = var;
  }

  // `frozen` says to normalise by the running statistics.
  template <typename T>
  void run(const Context& ctx, Given x, Given filter, Given scale, Given bias, Tensor& mean,
           Tensor& var, bool frozen, double momentum, double epsilon, Result conv,
           Result saved_mean, Result saved_invstd, Result out) const {
    const Tensor turned =
        filter.as_strided(permuted(filter.shape(), order()), permuted(filter.strides(), order()));
    kernels::conv2d<T>(ctx, x, ctx.contiguous(turned, dtype_of<T>), {stride, stride},
                       {padding, padding}, "EXPLICIT", {dilation, dilation}, group, format, conv);
    kernels::sync_batch_norm<T>(ctx, *conv, mean, var, scale, bias, frozen, momentum, epsilon,
                                format, false, false, out, nullptr, nullptr, saved_mean,
                                saved_invstd, nullptr);
  }

  // What reaches x and the filter from the gradients of the saved tensors, which may be absent.
  void through_saved(Given x, Given filter, Given conv, Given mean, Given invstd, Given conv_grad,
                     Given mean_grad, Given invstd_grad, bool frozen, Result x_grad,
                     Result filter_grad) const {
    Tensor total;
    composite::batch_norm_through_statistics(conv, per_channel(mean), per_channel(invstd),
                                             per_channel(mean_grad), per_channel(invstd_grad),
                                             format, frozen, false, false, &total);
    ops::conv2d_grad(x, ops::transpose(filter, order()), conv_grad ? total + conv_grad : total,
                     {stride, stride}, {padding, padding}, "EXPLICIT", {dilation, dilation}, group,
                     format, x_grad, filter_grad);
    if (filter_grad) *filter_grad = ops::transpose(*filter_grad, inverse_permutation(4, order()));
  }
};

}  // namespace

void infer_meta::FusedBatchNormActInferMeta(In x, In z, In scale, In bias, In mean, In variance,
                                            double epsilon, Word act_type, Out out, Out mean_out,
                                            Out variance_out, Out saved_mean, Out saved_variance,
                                            Out reserve_space) {
  expect_relu(act_type);
  BatchNormInferMeta(x, mean, variance, scale, bias, epsilon, "NHWC", out, mean_out, variance_out,
                     saved_mean, saved_variance, reserve_space);
  expect_floats("z", z, x.shape());
}

void infer_meta::ResnetUnitInferMeta(In x, In filter_x, In scale_x, In bias_x, In mean_x, In var_x,
                                     In z, In filter_z, In scale_z, In bias_z, In mean_z, In var_z,
                                     int stride, int stride_z, int padding, int dilation, int group,
                                     double epsilon, Word format, bool fuse_add, bool has_shortcut,
                                     bool use_addto, Word act_type, Out out, Out /*bit_mask*/,
                                     Out conv_x, Out saved_mean_x, Out saved_invstd_x,
                                     Out mean_x_out, Out var_x_out, Out conv_z, Out saved_mean_z,
                                     Out saved_invstd_z, Out mean_z_out, Out var_z_out) {
  if (use_addto) throw NotImplementedError("use_addto is not supported; give the gradient `into`");
  if (z.defined() != (fuse_add || has_shortcut)) {
    throw ValueError("z must be given with fuse_add or has_shortcut, and only then");
  }
  expect_relu(act_type);
  expect_epsilon(epsilon);
  expect_rank("x", x, 4);
  if (z) expect_rank("z", z, 4);
  Stage{stride, padding, dilation, group, format}.describe("_x", true, x, filter_x, scale_x, bias_x,
                                                           mean_x, var_x, conv_x, saved_mean_x,
                                                           saved_invstd_x, mean_x_out, var_x_out);
  Stage{stride_z, padding, dilation, group, format}.describe(
      "_z", has_shortcut, z.with_dtype(x.dtype()), filter_z, scale_z, bias_z, mean_z, var_z, conv_z,
      saved_mean_z, saved_invstd_z, mean_z_out, var_z_out);
  expect_floats("the shortcut from z", has_shortcut ? *conv_z : z, conv_x->shape());
  *out = *conv_x;
}

void infer_meta::ResnetBasicBlockInferMeta(
    In x, In filter1, In scale1, In bias1, In mean1, In var1, In filter2, In scale2, In bias2,
    In mean2, In var2, In filter3, In scale3, In bias3, In mean3, In var3, int stride1, int stride2,
    int stride3, int padding1, int padding2, int padding3, int dilation1, int dilation2,
    int dilation3, int group, double epsilon, Word format, bool has_shortcut, Word act_type,
    bool finds_max, Out out, Out conv1, Out saved_mean1, Out invstd1, Out mean1_out, Out var1_out,
    Out conv2, Out conv2_input, Out saved_mean2, Out invstd2, Out mean2_out, Out var2_out,
    Out conv3, Out saved_mean3, Out invstd3, Out mean3_out, Out var3_out, Out max_input1,
    Out max_filter1, Out max_input2, Out max_filter2, Out max_input3, Out max_filter3) {
  expect_relu(act_type);
  expect_epsilon(epsilon);
  expect_rank("x", x, 4);
  Stage{stride1, padding1, dilation1, group, format}.describe("1", true, x, filter1, scale1, bias1,
                                                              mean1, var1, conv1, saved_mean1,
                                                              invstd1, mean1_out, var1_out);
  Stage{stride2, padding2, dilation2, group, format}.describe(
      "2", true, *conv1, filter2, scale2, bias2, mean2, var2, conv2, saved_mean2, invstd2,
      mean2_out, var2_out);
  Stage{stride3, padding3, dilation3, group, format}.describe(
      "3", has_shortcut, x, filter3, scale3, bias3, mean3, var3, conv3, saved_mean3, invstd3,
      mean3_out, var3_out);
  expect_shape("the shortcut from x", has_shortcut ? *conv3 : x, conv2->shape());
  *conv2_input = *conv1;
  *out = *conv2;
  const MetaTensor largest = finds_max ? MetaTensor({1}, widened(x.dtype())) : MetaTensor();
  *max_input1 = *max_filter1 = *max_input2 = *max_filter2 = largest;
  if (has_shortcut) *max_input3 = *max_filter3 = largest;
}

namespace kernels {

template <typename T>
void fused_bn_add_activation(const Context& ctx, Given x, Given z, Given scale, Given bias,
                             Tensor& mean, Tensor& variance, double momentum, double epsilon,
                             bool adds_z, Result out, Result, Result, Result saved_mean,
                             Result saved_variance, Result) {
  batch_norm<T>(ctx, x, mean, variance, scale, bias, false, momentum, epsilon, "NHWC", false, false,
                out, nullptr, nullptr, saved_mean, saved_variance, nullptr);
  add_and_rectify<T>(adds_z ? z : Tensor(), out);
}
OPWRIGHT_INSTANTIATE(fused_bn_add_activation);

template <typename T>
void resnet_unit(const Context& ctx, Given x, Given filter_x, Given scale_x, Given bias_x,
                 Tensor& mean_x, Tensor& var_x, Given z, Given filter_z, Given scale_z,
                 Given bias_z, Tensor& mean_z, Tensor& var_z, int stride, int stride_z, int padding,
                 int dilation, int group, double momentum, double epsilon, Word format,
                 bool use_global_stats, bool is_test, Result out, Result, Result conv_x,
                 Result saved_mean_x, Result saved_invstd_x, Result, Result, Result conv_z,
                 Result saved_mean_z, Result saved_invstd_z, Result, Result) {
  const bool frozen = is_test || use_global_stats;
  Tensor shortcut = filter_z ? ctx.empty(out->shape(), dtype_of<T>) : z;
  Stage{stride, padding, dilation, group, format}.run<T>(ctx, x, filter_x, scale_x, bias_x, mean_x,
                                                         var_x, frozen, momentum, epsilon, conv_x,
                                                         saved_mean_x, saved_invstd_x, out);
  if (filter_z) {
    Stage{stride_z, padding, dilation, group, format}.run<T>(
        ctx, z, filter_z, scale_z, bias_z, mean_z, var_z, frozen, momentum, epsilon, conv_z,
        saved_mean_z, saved_invstd_z, &shortcut);
  }
  add_and_rectify<T>(shortcut, out);
}
OPWRIGHT_INSTANTIATE(resnet_unit);

template <typename T>
void resnet_basic_block(const Context& ctx, Given x, Given filter1, Given scale1, Given bias1,
                        Tensor& mean1, Tensor& var1, Given filter2, Given scale2, Given bias2,
                        Tensor& mean2, Tensor& var2, Given filter3, Given scale3, Given bias3,
                        Tensor& mean3, Tensor& var3, int stride1, int stride2, int stride3,
                        int padding1, int padding2, int padding3, int dilation1, int dilation2,
                        int dilation3, int group, double momentum, double epsilon, Word format,
                        bool use_global_stats, bool is_test, bool trainable_statistics, Result out,
                        Result conv1, Result saved_mean1, Result invstd1, Result, Result,
                        Result conv2, Result conv2_input, Result saved_mean2, Result invstd2,
                        Result, Result, Result conv3, Result saved_mean3, Result invstd3, Result,
                        Result, Result max_input1, Result max_filter1, Result max_input2,
                        Result max_filter2, Result max_input3, Result max_filter3) {
  const bool frozen = uses_running_statistics(is_test, use_global_stats, trainable_statistics);
  Tensor shortcut = filter3 ? ctx.empty(out->shape(), dtype_of<T>) : x;
  Stage{stride1, padding1, dilation1, group, format}.run<T>(ctx, x, filter1, scale1, bias1, mean1,
                                                            var1, frozen, momentum, epsilon, conv1,
                                                            saved_mean1, invstd1, conv2_input);
  add_and_rectify<T>({}, conv2_input);
  Stage{stride2, padding2, dilation2, group, format}.run<T>(
      ctx, *conv2_input, filter2, scale2, bias2, mean2, var2, frozen, momentum, epsilon, conv2,
      saved_mean2, invstd2, out);
  if (filter3) {
    Stage{stride3, padding3, dilation3, group, format}.run<T>(
        ctx, x, filter3, scale3, bias3, mean3, var3, frozen, momentum, epsilon, conv3, saved_mean3,
        invstd3, &shortcut);
  }
  add_and_rectify<T>(shortcut, out);
  const std::pair<Given, Result> maxima[] = {
      {x, max_input1},        {filter1, max_filter1}, {*conv2_input, max_input2},
      {filter2, max_filter2}, {x, max_input3},        {filter3, max_filter3}};
  for (const auto& [source, target] : maxima) {
    if (!target || !*target) continue;
    *target->template data<T>() =
        vectorized([values = source.template data<T>(), count = source.numel()] {
          return fold<T>(
              0, count, 0, [=](int64_t i) { return std::abs(values[i]); },
              [](T a, T b) { return b > a || b != b ? b : a; });
        });
  }
}
OPWRIGHT_INSTANTIATE(resnet_basic_block);

}  // namespace kernels

void composite::last_channels_through_statistics(Given x, Given mean, Given invstd, Given mean_grad,
                                                 Given invstd_grad, Result x_grad) {
  batch_norm_through_statistics(x, mean, invstd, mean_grad, invstd_grad, "NHWC", false, false,
                                false, x_grad);
}

void composite::resnet_unit_through_saved(
    Given x, Given filter_x, Given conv_x, Given mean_x, Given invstd_x, Given conv_x_grad,
    Given mean_x_grad, Given invstd_x_grad, Given z, Given filter_z, Given conv_z, Given mean_z,
    Given invstd_z, Given conv_z_grad, Given mean_z_grad, Given invstd_z_grad, int stride,
    int stride_z, int padding, int dilation, int group, Word format, bool use_global_stats,
    bool is_test, Result x_grad, Result filter_x_grad, Result z_grad, Result filter_z_grad) {
  const bool frozen = is_test || use_global_stats;
  Stage{stride, padding, dilation, group, format}.through_saved(
      x, filter_x, conv_x, mean_x, invstd_x, conv_x_grad, mean_x_grad, invstd_x_grad, frozen,
      x_grad, filter_x_grad);
  if (!filter_z) return;
  Stage{stride_z, padding, dilation, group, format}.through_saved(
      z, filter_z, conv_z, mean_z, invstd_z, conv_z_grad, mean_z_grad, invstd_z_grad, frozen,
      z_grad, filter_z_grad);
}

void composite::resnet_basic_block_through_saved(
    Given x, Given scale1, Given bias1, Given middle, Given middle_grad, Given filter1, Given conv1,
    Given mean1, Given invstd1, Given conv1_grad, Given mean1_grad, Given invstd1_grad,
    Given filter2, Given conv2, Given mean2, Given invstd2, Given conv2_grad, Given mean2_grad,
    Given invstd2_grad, Given filter3, Given conv3, Given mean3, Given invstd3, Given conv3_grad,
    Given mean3_grad, Given invstd3_grad, int stride1, int stride2, int stride3, int padding1,
    int padding2, int padding3, int dilation1, int dilation2, int dilation3, int group,
    double epsilon, Word format, bool use_global_stats, bool is_test, bool trainable_statistics,
    Result x_grad, Result filter1_grad, Result scale1_grad, Result bias1_grad, Result filter2_grad,
    Result filter3_grad) {
  const bool frozen = uses_running_statistics(is_test, use_global_stats, trainable_statistics);
  Tensor total, shortcut_grad;
  Stage{stride2, padding2, dilation2, group, format}.through_saved(
      middle, filter2, conv2, mean2, invstd2, conv2_grad, mean2_grad, invstd2_grad, frozen, &total,
      filter2_grad);
  const Tensor before_relu = ops::relu_grad(middle, middle_grad ? total + middle_grad : total);
  ops::sync_batch_norm_grad(conv1, per_channel(scale1), per_channel(bias1), per_channel(mean1),
                            per_channel(invstd1), {}, before_relu, 0, epsilon, format, frozen,
                            false, false, &total, scale1_grad, bias1_grad);
  if (scale1_grad) *scale1_grad = ops::reshape(*scale1_grad, scale1.shape());
  if (bias1_grad) *bias1_grad = ops::reshape(*bias1_grad, bias1.shape());
  Stage{stride1, padding1, dilation1, group, format}.through_saved(
      x, filter1, conv1, mean1, invstd1, conv1_grad ? total + conv1_grad : total, mean1_grad,
      invstd1_grad, frozen, x_grad, filter1_grad);
  if (!filter3) return;
  Stage{stride3, padding3, dilation3, group, format}.through_saved(
      x, filter3, conv3, mean3, invstd3, conv3_grad, mean3_grad, invstd3_grad, frozen,
      &shortcut_grad, filter3_grad);
  if (x_grad) *x_grad = *x_grad + shortcut_grad;
}

}  // namespace opwright
