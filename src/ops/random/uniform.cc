#include "ops/common/draws.h"
#include "ops/common/op.h"

namespace opwright {

void infer_meta::UniformInferMeta(const IntArray& shape, DType dtype, Scalar min, Scalar max,
                                  Out out) {
  *out = MetaTensor(shape, dtype == DType::undefined ? DType::float32 : dtype);
  const double low = min.to<double>();
  const double high = max.to<double>();
  if (!std::isfinite(high - low) || low > high) {
    throw ValueError("min and max must be in order and a finite distance apart, but are ", low,
                     " and ", high);
  }
  if (!is_floating(out->dtype())) return;
  expect_fits("min", min, out->dtype());
  expect_fits("max", max, out->dtype());
}

namespace kernels {

template <typename T>
void uniform(const Context&, DType dtype, Scalar min, Scalar max, int seed, Tensor* out) {
  const RandomStream stream = stream_for(seed);
  const double low = min.to<double>();
  const double high = max.to<double>();
  // Rounding to the dtype must not leave the interval, if that holds any of the dtype's numbers.
  T smallest = 0 - rounded_down(-low, dtype);
  T largest = rounded_down(std::nextafter(high, -HUGE_VAL), dtype);
  if (smallest > largest) smallest = largest = low;
  for_each_block<kBlock>(out->numel(), [&](int64_t first, int64_t count) {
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

}  // namespace kernels
}  // namespace opwright
