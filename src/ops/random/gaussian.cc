#include "ops/common/draws.h"
#include "ops/common/op.h"

namespace opwright {

void infer_meta::GaussianInferMeta(const IntArray& shape, double mean, double deviation,
                                   DType dtype, Out out) {
  if (!(deviation >= 0)) throw ValueError("std must be at least 0, but is ", deviation);
  *out = MetaTensor(shape, dtype == DType::undefined ? DType::float32 : dtype);
  if (!is_floating(out->dtype())) return;
  expect_fits("mean", mean, out->dtype());
  expect_fits("std", deviation, out->dtype());
}

namespace kernels {

template <typename T>
void gaussian(const Context&, double mean, double deviation, int seed, Tensor* out) {
  const RandomStream stream = stream_for(seed);
  for_each_block<kBlock>(out->numel(), [&, shift = T(mean), factor = T(deviation)](int64_t first,
                                                                                   int64_t count) {
    T* values = out->data<T>() + first;
    stream.normal(first, count, values);
    std::transform(values, values + count, values, [=](T value) { return shift + factor * value; });
  });
}
OPWRIGHT_INSTANTIATE(gaussian);

}  // namespace kernels
}  // namespace opwright
