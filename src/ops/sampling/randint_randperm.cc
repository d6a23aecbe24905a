#include "ops/sampling/sampler.h"

namespace opwright {

void infer_meta::RandintInferMeta(int64_t low, int64_t high, const IntArray& shape, DType dtype,
                                  Out out) {
  if (low >= high) throw ValueError("low must be below high, but they are ", low, " and ", high);
  if (dtype == DType::undefined) throw TypeError("dtype must be given, but is None");
  *out = MetaTensor(shape, dtype);
  expect_fits("low", low, dtype);
  expect_fits("high - 1", high - 1, dtype);
}

void infer_meta::RandpermInferMeta(int n, DType dtype, Out out) {
  if (n < 0) throw ValueError("n cannot be negative, but is ", n);
  if (dtype == DType::undefined) throw TypeError("dtype must be given, but is None");
  *out = MetaTensor({n}, dtype);
  expect_fits("n - 1", std::max(n - 1, 0), dtype);
  // Where a floating dtype skips whole numbers, it skips one of any two.
  if (is_floating(dtype) && n > 1 &&
      (rounded_down(n - 1, dtype) != n - 1 || rounded_down(n - 2, dtype) != n - 2)) {
    throw ValueError(dtype, " does not hold every whole number below ", n);
  }
}

namespace kernels {

template <typename T>
void randint(const Context&, int64_t low, int64_t high, Tensor* out) {
  const uint64_t count = static_cast<uint64_t>(high) - low;
  sample_elements<T>(out, [=](Sampler& sampler, int64_t) { return low + sampler.below(count); });
}
OPWRIGHT_INSTANTIATE(randint);

// Fisher and Yates's shuffle, of the numbers as they are made.
template <typename T>
void randperm(const Context&, int n, Tensor* out) {
  Sampler sampler(RandomStream::next(), 0);
  T* values = out->data<T>();
  for (int64_t i = 0; i < n; ++i) {
    values[i] = static_cast<T>(i);
    std::swap(values[i], values[sampler.below(i + 1)]);
  }
}
OPWRIGHT_INSTANTIATE(randperm);

}  // namespace kernels
}  // namespace opwright
