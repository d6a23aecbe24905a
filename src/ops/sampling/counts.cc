// bernoulli, poisson and binomial. Large means use Hörmann's transformed rejection (1993).
#include "ops/sampling/sampler.h"

namespace opwright {

void infer_meta::BinomialInferMeta(In count, In prob, Out out) {
  expect_floating("prob", prob);
  *out = MetaTensor(broadcast_shapes(count.shape(), prob.shape()), DType::int64);
}

namespace kernels {
namespace {

// The logarithm of Poisson's probability of k. The textbook's terms cancel at large means.
double log_poisson(double k, double mean) {
  if (k < 16) return k * std::log(mean) - mean - std::log(std::tgamma(k + 1));
  const double stirling = (1 / 12.0 - (1 / 360.0 - 1 / (1260 * k * k)) / (k * k)) / k;
  return (k - mean) - k * std::log1p((k - mean) / mean) - std::log(2 * M_PI * k) / 2 - stirling;
}

// Walks up from 0, whose probability is `first`. Each step multiplies it by (a - b * k) / (k + 1).
double by_search(Sampler& sampler, double first, double a, double b) {
  for (;;) {
    double left = sampler.uniform();
    for (double k = 0, mass = first; mass > 0; mass *= (a - b * k) / (k + 1), ++k) {
      if ((left -= mass) <= 0) return k;
    }
  }
}

// a and b shape the proposal, and those of a height below `sure` need no test.
template <typename LogHeight>
double by_rejection(Sampler& sampler, double a, double b, double centre, double sure, double most,
                    LogHeight log_height) {
  for (;;) {
    const double u = sampler.uniform() - 0.5, height = sampler.uniform(), edge = 0.5 - std::abs(u);
    const double k = std::floor((2 * a / edge + b) * u + centre);
    if (edge >= 0.07 && height <= sure) return k;
    if (k < 0 || k > most) continue;
    if (std::log(height / (a / (edge * edge) + b)) <= log_height(k)) return k;
  }
}

double draw_poisson(Sampler& sampler, double mean) {
  if (mean < 10) return by_search(sampler, std::exp(-mean), mean, 0);
  const double b = 0.931 + 2.53 * std::sqrt(mean), a = 0.02483 * b - 0.059;
  return by_rejection(sampler, a, b, mean + 0.43, 0.9277 - 3.6224 / (b - 2), HUGE_VAL, [=](auto k) {
    return log_poisson(k, mean) - std::log(1.1239 + 1.1328 / (b - 3.4));
  });
}

double draw_binomial(Sampler& sampler, double n, double p) {
  if (p > 0.5) return n - draw_binomial(sampler, n, 1 - p);
  const double mean = n * p, odds = p / (1 - p), spread = std::sqrt(mean * (1 - p));
  const double none = std::exp(n * std::log1p(-p));
  if (mean < 10) return std::min(by_search(sampler, none, n * odds, odds), n);
  const double b = 1.15 + 2.53 * spread, a = 0.0248 * b + 0.01 * p - 0.0873;
  // Up to a constant, successes and failures are two independent Poisson counts.
  const auto mass = [=](double k) { return log_poisson(k, mean) + log_poisson(n - k, n - mean); };
  return by_rejection(sampler, a, b, mean + 0.5, 0.92 - 4.2 / b, n, [=](double k) {
    return mass(k) - mass(std::floor(mean + p)) - std::log((2.83 + 5.1 / b) * spread);
  });
}

}  // namespace

template <typename T>
void bernoulli(const Context&, const Tensor& x, Tensor* out) {
  sample_elements<T>(out, [chances = x.data<T>()](Sampler& sampler, int64_t i) {
    expect_probability("x", chances[i]);
    return sampler.uniform() < chances[i];
  });
}
OPWRIGHT_INSTANTIATE(bernoulli);

template <typename T>
void poisson(const Context&, const Tensor& x, Tensor* out) {
  sample_elements<T>(out, [means = x.data<T>()](Sampler& sampler, int64_t i) {
    return draw_poisson(sampler, checked_weight("x", means[i]));
  });
}
OPWRIGHT_INSTANTIATE(poisson);

template <typename T>
void binomial(const Context& ctx, const Tensor& count, const Tensor& prob, Tensor* out) {
  const Tensor trials = copy_of(ctx, ctx.contiguous(count, DType::float64), out->shape());
  const Tensor chances = copy_of(ctx, prob, out->shape());
  sample_elements<int64_t>(out, [&](Sampler& sampler, int64_t i) {
    const double n = trials.data<double>()[i], p = chances.data<T>()[i];
    if (!(n >= 0 && n < 0x1p53 && n == std::floor(n))) {
      throw ValueError("count must hold whole numbers in [0, 2 ** 53), but holds ", n);
    }
    expect_probability("prob", p);
    return draw_binomial(sampler, n, p);
  });
}
OPWRIGHT_INSTANTIATE(binomial);

}  // namespace kernels
}  // namespace opwright
