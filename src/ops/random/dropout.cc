#include "opwright/random.h"

#include <algorithm>
#include <cmath>

#include "ops/random/dropout.h"
#include "ops/random/dropout_mask.h"
#include "opwright/op/dropout.h"
#include "opwright/op/gaussian.h"
#include "opwright/op/uniform.h"

namespace opwright::kernels {
namespace {

// Numbers are drawn and used this many at a time, while they are in the nearest cache.
constexpr int64_t kBlock = 2048;

template <typename Body>
void for_each_block(int64_t count, const Body& body) {
  parallel_for((count + kBlock - 1) / kBlock, grain_for(2 * kBlock),
               [&](int64_t begin, int64_t end) {
                 for (int64_t first = begin * kBlock; first < end * kBlock; first += kBlock) {
                   body(first, std::min(kBlock, count - first));
                 }
               });
}

RandomStream stream_for(int seed) { return seed == 0 ? RandomStream::next() : RandomStream(seed); }

// The largest number of this floating dtype that is not above `value`.
double rounded_down(double value, DType dtype) {
  if (dtype == DType::float64) return value;
  const int digits = dtype == DType::float16 ? 11 : dtype == DType::bfloat16 ? 8 : 24;
  const int exponent = std::max(std::ilogb(value), dtype == DType::float16 ? -14 : -126);
  const double spacing = std::ldexp(1.0, exponent - digits + 1);
  return std::floor(value / spacing) * spacing;
}

template <typename T>
void apply_mask(const T* x, const uint8_t* mask, T factor, int64_t count, T* out) {
  vectorized([=] {
    OPWRIGHT_INDEPENDENT
    for (int64_t i = 0; i < count; ++i) out[i] = support::kept_or_zero(mask[i], x[i] * factor);
  });
}

}  // namespace

template <typename T>
void uniform(const Context&, DType dtype, Scalar min, Scalar max, int seed, Tensor* out) {
  const RandomStream stream = stream_for(seed);
  const double low = min.to<double>();
  const double high = max.to<double>();
  // Rounding to the dtype must not leave the interval, if that holds any of the dtype's numbers.
  T smallest = 0 - rounded_down(-low, dtype);
  T largest = rounded_down(std::nextafter(high, -HUGE_VAL), dtype);
  if (smallest > largest) smallest = largest = low;
  for_each_block(out->numel(), [&](int64_t first, int64_t count) {
    T* values = out->data<T>() + first;
    stream.uniform(first, count, values);
    vectorized([=] {
      for (int64_t i = 0; i < count; ++i) {
        const T value = low + values[i] * (high - low);
        const T raised = value < smallest ? smallest : value;
        values[i] = raised > largest ? largest : raised;
      }
    });
  });
}
OPWRIGHT_INSTANTIATE(uniform);

template <typename T>
void gaussian(const Context&, double mean, double deviation, int seed, Tensor* out) {
  const RandomStream stream = stream_for(seed);
  for_each_block(out->numel(), [&, shift = T(mean), factor = T(deviation)](int64_t first,
                                                                           int64_t count) {
    T* values = out->data<T>() + first;
    stream.normal(first, count, values);
    std::transform(values, values + count, values, [=](T value) { return shift + factor * value; });
  });
}
OPWRIGHT_INSTANTIATE(gaussian);

template <typename T>
void dropout(const Context& ctx, const Tensor& x, const Tensor& seed_tensor, Scalar p, bool is_test,
             const std::string& mode, int seed, bool fix_seed, Tensor* out, Tensor* mask) {
  if (is_test) {
    ctx.fill(1, mask);
    return dropout_grad<T>(ctx, *mask, x, p, is_test, mode, out);
  }
  const support::DropoutMask source(support::dropout_seed(seed_tensor, seed, fix_seed),
                                    p.to<double>());
  const T factor = support::dropout_factor(p, is_test, mode);
  source.for_each_block(x.numel(), [&](int64_t first, int64_t count) {
    uint8_t* kept = mask->data<uint8_t>() + first;
    source.draw(first, count, kept);
    apply_mask(x.data<T>() + first, kept, factor, count, out->data<T>() + first);
  });
}

template <typename T>
void dropout_grad(const Context&, const Tensor& mask, const Tensor& out_grad, Scalar p,
                  bool is_test, const std::string& mode, Tensor* x_grad) {
  const T factor = support::dropout_factor(p, is_test, mode);
  const T* g = out_grad.data<T>();
  T* dx = x_grad->data<T>();
  parallel_for(mask.numel(), grain_for(1), [&](int64_t begin, int64_t end) {
    if (is_test) {
      std::transform(g + begin, g + end, dx + begin, [=](T value) { return value * factor; });
    } else {
      apply_mask(g + begin, mask.data<uint8_t>() + begin, factor, end - begin, dx + begin);
    }
  });
}
OPWRIGHT_INSTANTIATE(dropout_grad);
OPWRIGHT_INSTANTIATE(dropout);

}  // namespace opwright::kernels
