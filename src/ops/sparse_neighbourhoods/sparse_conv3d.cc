#include "ops/common/long_sums.h"
#include "ops/common/op.h"
#include "ops/sparse_neighbourhoods/rulebook.h"
#include "opwright/gemm.h"

namespace opwright {
namespace {

Shape window_of(In kernel) { return Shape(kernel.shape().begin(), kernel.shape().end() - 2); }

}  // namespace

void infer_meta::sparse::Conv3dInferMeta(In x, In kernel, const IntArray& paddings,
                                         const IntArray& dilations, const IntArray& strides,
                                         int groups, bool subm, Out out, Out rulebook,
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
void infer_meta::sparse::Conv3dGradInferMeta(In x, In kernel, In out, In rulebook, In counter,
                                             Out x_grad, Out kernel_grad) {
  expect_sites("out", out);
  expect_rules(rulebook, counter, numel_of(window_of(kernel)));
  *x_grad = x;
  *kernel_grad = kernel;
}

namespace kernels {
namespace {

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

}  // namespace kernels
}  // namespace opwright
