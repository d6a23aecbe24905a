#include "ops/common/op.h"
#include "ops/sparse_neighbourhoods/rulebook.h"

namespace opwright {

void infer_meta::sparse::MaxpoolInferMeta(In x, const IntArray& kernel_sizes,
                                          const IntArray& paddings, const IntArray& dilations,
                                          const IntArray& strides, Out out, Out rulebook,
                                          Out counter) {
  expect_sites("x", x);
  const SiteWindow window(x, "kernel_sizes", kernel_sizes, paddings, dilations, strides, false);
  *out = {window.out_shape(x.dim(-1)), x.dtype()};
  describe_rules(window, rulebook, counter);
}

void infer_meta::sparse::MaxpoolGradInferMeta(In x, In rulebook, In counter, In out,
                                              const IntArray& kernel_sizes, Out x_grad) {
  expect_sites("x", x);
  expect_sites("out", out);
  if (out.rank() != x.rank() || out.dim(0) != x.dim(0) || out.dim(-1) != x.dim(-1)) {
    throw ValueError("out must have the batch, rank and channels of x, ", x.shape(),
                     ", but has shape ", out.shape());
  }
  expect_rules(rulebook, counter, window_volume(x, "kernel_sizes", kernel_sizes));
  *x_grad = x;
}

namespace kernels {
namespace {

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

}  // namespace kernels
}  // namespace opwright
