#include "ops/sampling/sampler.h"

namespace opwright {

void infer_meta::DirichletInferMeta(In alpha, Out out) {
  expect_rank("alpha", alpha, 1, /*or_more=*/true);
  *out = alpha;
}

namespace kernels {
namespace {

// Marsaglia and Tsang's method (2000), for a shape of at least 1. That of shape - 1 is this times
// uniform ** (1 / (shape - 1)).
double draw_gamma(Sampler& sampler, double shape) {
  const double d = shape - 1 / 3.0, c = 1 / (3 * std::sqrt(d));
  for (;;) {
    const double z = sampler.normal(), u = sampler.uniform(), t = c * z;
    const double excess = t * (3 + t * (3 + t));
    if (t > -1 && (u < 1 - 0.0331 * z * z * z * z ||
                   std::log(u) < z * z / 2 + d * (3 * std::log1p(t) - excess))) {
      return d * ((1 + t) * (1 + t) * (1 + t));
    }
  }
}

}  // namespace

template <typename T>
void standard_gamma(const Context&, const Tensor& x, Tensor* out) {
  sample_elements<T>(out, [shapes = x.data<T>()](Sampler& sampler, int64_t i) {
    const double shape = checked_weight("x", shapes[i], /*may_be_zero=*/false);
    double value = draw_gamma(sampler, shape + (shape < 1));
    if (shape < 1) value *= std::pow(sampler.uniform(), 1 / shape);
    return std::max<double>(value, std::numeric_limits<T>::min());
  });
}
OPWRIGHT_INSTANTIATE(standard_gamma);

// Small alphas give gamma draws that all underflow, so this takes the softmax of their logarithms.
// Those are multiplied by `unit`, as they could overflow in turn.
template <typename T>
void dirichlet(const Context&, const Tensor& alpha, Tensor* out) {
  const int64_t width = alpha.dim(-1), rows = width ? alpha.numel() / width : 0;
  for_each_sample(RandomStream::next(), rows, width, [&](Sampler& sampler, int64_t row) {
    const T* shapes = alpha.data<T>() + row * width;
    const double unit = std::min<double>(*std::max_element(shapes, shapes + width), 1);
    std::vector<double> parts(width);
    for (int64_t i = 0; i < width; ++i) {
      const double shape = checked_weight("alpha", shapes[i], /*may_be_zero=*/false);
      parts[i] = unit * std::log(draw_gamma(sampler, shape + (shape < 1)));
      if (shape < 1) parts[i] += unit / shape * std::log(sampler.uniform());
    }
    const double top = *std::max_element(parts.begin(), parts.end());
    double total = 0;
    for (double& part : parts) total += part = std::exp((part - top) / unit);
    std::transform(parts.begin(), parts.end(), out->data<T>() + row * width, [=](double part) {
      return std::max<T>(part / total, std::numeric_limits<T>::min());
    });
  });
}
OPWRIGHT_INSTANTIATE(dirichlet);

}  // namespace kernels
}  // namespace opwright
