#include <algorithm>
#include <cmath>

#include "ops/common/long_sums.h"
#include "ops/sparse_neighbourhoods/rulebook.h"
#include "opwright/gemm.h"
#include "opwright/op/batch_norm.h"
#include "opwright/op/sparse_batch_norm_.h"
#include "opwright/op/sparse_conv3d.h"
#include "opwright/op/sparse_maxpool.h"

namespace opwright::kernels {
namespace {

using namespace support;

// A convolution multiplies the rows of this many rules at a time, while they are in the cache.
constexpr int64_t kRulesAtOnce = 1024;

// Calls visit(position, first rule, count).
template <typename Visit>
void for_each_run(const Rulebook& rules, const Visit& visit) {
  for (int64_t position = 0; position < rules.positions(); ++position) {
    const int64_t stop = rules.starts[position + 1];
    for (int64_t first = rules.starts[position]; first < stop; first += kRulesAtOnce) {
      visit(position, first, std::min(kRulesAtOnce, stop - first));
    }
  }
}

// The channels of some sites, side by side for a GEMM.
template <typename T>
class SiteRows {
 public:
  SiteRows(const Context& ctx, const Rulebook& rules, int64_t channels, int64_t groups)
      : channels(channels),
        per_group(channels / groups),
        buffer_(ctx.empty({std::min(kRulesAtOnce, rules.starts.back()), channels}, dtype_of<T>)) {}

  T* group(int64_t index) { return buffer_.data<T>() + index * per_group; }

  void gather(const T* values, const int64_t* sites, int64_t count) {
    T* to = group(0);
    for (int64_t i = 0; i < count; ++i)
      to = std::copy_n(values + sites[i] * channels, channels, to);
  }

  void add_to(T* values, const int64_t* sites, int64_t count) {
    vectorized([=, from = group(0), width = channels] {
      for (int64_t i = 0; i < count; ++i) {
        T* to = values + sites[i] * width;
        OPWRIGHT_INDEPENDENT
        for (int64_t c = 0; c < width; ++c) to[c] += from[i * width + c];
      }
    });
  }

  const int64_t channels;
  const int64_t per_group;

 private:
  Tensor buffer_;
};

// Calls visit(element of x's values, element of the output's values) for each rule and channel.
template <typename Visit>
void for_each_element(const Rulebook& rules, int64_t channels, const Visit& visit) {
  for (size_t rule = 0; rule < rules.sources.size(); ++rule) {
    const int64_t source = rules.sources[rule] * channels, target = rules.targets[rule] * channels;
    for (int64_t c = 0; c < channels; ++c) visit(source + c, target + c);
  }
}

}  // namespace

template <typename T>
void sparse_conv3d(const Context& ctx, const Tensor& x, const Tensor& kernel,
                   const IntArray& paddings, const IntArray& dilations, const IntArray& strides,
                   int groups, bool subm, Tensor* out, Tensor* rulebook, Tensor* counter) {
  const Shape sizes(kernel.shape().begin(), kernel.shape().end() - 2);
  const SiteWindow window(x.meta(), "kernel", sizes, paddings, dilations, strides, subm);
  Pattern pattern;
  const Rulebook rules(x.pattern(), window, &pattern);
  rules.store(ctx, rulebook, counter);
  *out = Tensor::sparse(pattern, ctx.zeros({pattern.size(), kernel.dim(-1)}, dtype_of<T>));
  if (kernel.numel() == 0) return;
  SiteRows<T> inputs(ctx, rules, x.dim(-1), groups), outputs(ctx, rules, kernel.dim(-1), groups);
  for_each_run(rules, [&](int64_t position, int64_t first, int64_t count) {
    inputs.gather(x.values().data<T>(), &rules.sources[first], count);
    const T* weights = kernel.data<T>() + position * inputs.per_group * outputs.channels;
    for (int64_t g = 0; g < groups; ++g) {
      gemm<T>(count, outputs.per_group, inputs.per_group, 1, {inputs.group(g), inputs.channels},
              {weights + g * outputs.per_group, outputs.channels}, 0, outputs.group(g),
              outputs.channels);
    }
    outputs.add_to(out->values().data<T>(), &rules.targets[first], count);
  });
}
OPWRIGHT_INSTANTIATE(sparse_conv3d);

template <typename T>
void sparse_conv3d_grad(const Context& ctx, const Tensor& x, const Tensor& kernel,
                        const Tensor& out, const Tensor& rulebook, const Tensor& counter,
                        const Tensor& out_grad, int groups, Tensor* x_grad, Tensor* kernel_grad) {
  const Rulebook rules(ctx, rulebook, counter, x.pattern(), out.pattern());
  if (x_grad) ctx.fill(0, x_grad);
  if (kernel_grad) ctx.fill(0, kernel_grad);
  if (kernel.numel() == 0) return;
  const Tensor incoming = values_on(ctx, out_grad, out.meta());
  SiteRows<T> inputs(ctx, rules, x.dim(-1), groups), outputs(ctx, rules, kernel.dim(-1), groups);
  RunningSum<T> sum(kernel_grad ? kernel_grad->data<T>() : nullptr,
                    kernel_grad ? kernel.numel() : 0);
  for_each_run(rules, [&](int64_t position, int64_t first, int64_t count) {
    outputs.gather(incoming.data<T>(), &rules.targets[first], count);
    if (kernel_grad) inputs.gather(x.values().data<T>(), &rules.sources[first], count);
    for (int64_t g = 0; g < groups; ++g) {
      const int64_t at = position * inputs.per_group * outputs.channels + g * outputs.per_group;
      const Matrix<T> grads{outputs.group(g), outputs.channels};
      if (kernel_grad) {
        gemm<T>(inputs.per_group, outputs.per_group, count, 1,
                {inputs.group(g), inputs.channels, true}, grads, 1, kernel_grad->data<T>() + at,
                outputs.channels);
      }
      // This group's inputs have served, so their gradient takes their place.
      if (x_grad) {
        gemm<T>(count, inputs.per_group, outputs.per_group, 1, grads,
                {kernel.data<T>() + at, outputs.channels, true}, 0, inputs.group(g),
                inputs.channels);
      }
    }
    if (x_grad) inputs.add_to(x_grad->values().data<T>(), &rules.sources[first], count);
    sum.count_term();
  });
  sum.finish();
}
OPWRIGHT_INSTANTIATE(sparse_conv3d_grad);

template <typename T>
void sparse_maxpool(const Context& ctx, const Tensor& x, const IntArray& kernel_sizes,
                    const IntArray& paddings, const IntArray& dilations, const IntArray& strides,
                    Tensor* out, Tensor* rulebook, Tensor* counter) {
  const SiteWindow window(x.meta(), "kernel_sizes", kernel_sizes, paddings, dilations, strides,
                          false);
  Pattern pattern;
  const Rulebook rules(x.pattern(), window, &pattern);
  rules.store(ctx, rulebook, counter);
  *out = Tensor::sparse(pattern, ctx.empty({pattern.size(), x.dim(-1)}, dtype_of<T>));
  const T* values = x.values().data<T>();
  T* largest = out->values().data<T>();
  std::fill_n(largest, pattern.size() * x.dim(-1), -INFINITY);
  for_each_element(rules, x.dim(-1), [=](int64_t from, int64_t to) {
    const T value = values[from];
    largest[to] = value > largest[to] || std::isnan(value) ? value : largest[to];
  });
}
OPWRIGHT_INSTANTIATE(sparse_maxpool);

template <typename T>
void sparse_maxpool_grad(const Context& ctx, const Tensor& x, const Tensor& rulebook,
                         const Tensor& counter, const Tensor& out, const Tensor& out_grad,
                         Tensor* x_grad) {
  const Rulebook rules(ctx, rulebook, counter, x.pattern(), out.pattern());
  Tensor unclaimed = ctx.empty(out.meta().values_shape(), dtype_of<T>);
  ctx.copy(values_on(ctx, out_grad, out.meta()), &unclaimed);
  ctx.fill(0, x_grad);
  const T* values = x.values().data<T>();
  const T* largest = out.values().data<T>();
  T* incoming = unclaimed.data<T>();
  T* grad = x_grad->values().data<T>();
  for_each_element(rules, x.dim(-1), [=](int64_t from, int64_t to) {
    if (values[from] == largest[to] || std::isnan(values[from])) {
      grad[from] += std::exchange(incoming[to], 0);
    }
  });
}
OPWRIGHT_INSTANTIATE(sparse_maxpool_grad);

template <typename T>
void sparse_batch_norm(const Context& ctx, const Tensor& x, Tensor& mean, Tensor& variance,
                       const Tensor& scale, const Tensor& bias, bool is_test, double momentum,
                       double epsilon, const std::string& data_format, bool use_global_stats,
                       bool trainable_statistics, Tensor* out, Tensor* mean_out,
                       Tensor* variance_out, Tensor* saved_mean, Tensor* saved_variance,
                       Tensor* reserve_space) {
  Tensor values = out->values();
  batch_norm<T>(ctx, x.values(), mean, variance, scale, bias, is_test, momentum, epsilon,
                data_format, use_global_stats, trainable_statistics, &values, mean_out,
                variance_out, saved_mean, saved_variance, reserve_space);
}
OPWRIGHT_INSTANTIATE(sparse_batch_norm);

template <typename T>
void sparse_batch_norm_grad(const Context& ctx, const Tensor& x, const Tensor& scale,
                            const Tensor& mean_out, const Tensor& variance_out,
                            const Tensor& saved_mean, const Tensor& saved_variance,
                            const Tensor& out_grad, double epsilon, const std::string& data_format,
                            bool is_test, bool use_global_stats, bool trainable_statistics,
                            Tensor* x_grad, Tensor* scale_grad, Tensor* bias_grad) {
  Tensor values = x_grad ? x_grad->values() : Tensor();
  batch_norm_grad<T>(ctx, x.values(), scale, mean_out, variance_out, saved_mean, saved_variance,
                     values_on(ctx, out_grad, x.meta()), epsilon, data_format, is_test,
                     use_global_stats, trainable_statistics, x_grad ? &values : nullptr, scale_grad,
                     bias_grad);
}
OPWRIGHT_INSTANTIATE(sparse_batch_norm_grad);

}  // namespace opwright::kernels
