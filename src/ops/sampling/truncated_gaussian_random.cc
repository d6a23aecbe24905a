#include "ops/sampling/sampler.h"

namespace opwright {

void infer_meta::TruncatedGaussianInferMeta(const IntArray& shape, double mean, double deviation,
                                            double a, double b, DType dtype, Out out) {
  if (!std::isfinite(mean)) throw ValueError("mean must be finite, but is ", mean);
  checked_weight("std", deviation, /*may_be_zero=*/false);
  if (!(a < b)) throw ValueError("a must be below b, but they are ", a, " and ", b);
  GaussianInferMeta(shape, std::clamp(mean, a, b), deviation, dtype, out);
}

namespace kernels {
namespace {

// How far beyond `from` a normal number lies, given that it does by at most `width`. The proposal
// is Robert's (1995): an exponential, of which most draws are accepted at any distance.
double draw_tail(Sampler& sampler, double from, double width) {
  const double peak = 2 / (from + std::hypot(from, 2)), rate = from + peak;
  for (;;) {
    const double beyond = -std::log1p(sampler.uniform() * std::expm1(-rate * width)) / rate;
    if (!(sampler.uniform() > std::exp(-(beyond - peak) * (beyond - peak) / 2))) return beyond;
  }
}

double draw_around_zero(Sampler& sampler, double low, double high) {
  for (const bool is_wide = high - low > 2.5;;) {
    const double z = is_wide ? sampler.normal() : low + (high - low) * sampler.uniform();
    if (is_wide ? z >= low && z <= high : sampler.uniform() < std::exp(-z * z / 2)) return z;
  }
}

}  // namespace

template <typename T>
void truncated_gaussian_random(const Context&, double mean, double deviation, int seed, double a,
                               double b, DType dtype, Tensor* out) {
  const double low = (a - mean) / deviation, high = (b - mean) / deviation;
  const double width = (b - a) / deviation;
  // Rounding to the dtype must not leave the interval, if that holds any of the dtype's numbers.
  const double smallest = 0 - rounded_down(-a, dtype), largest = rounded_down(b, dtype);
  const auto draw = [=](Sampler& sampler, int64_t) {
    const double value = low >= 0    ? a + deviation * draw_tail(sampler, low, width)
                         : high <= 0 ? b - deviation * draw_tail(sampler, -high, width)
                                     : mean + deviation * draw_around_zero(sampler, low, high);
    return std::fmin(std::fmax(value, smallest), largest);
  };
  sample_elements<T>(out, draw, seed);
}
OPWRIGHT_INSTANTIATE(truncated_gaussian_random);

}  // namespace kernels
}  // namespace opwright
