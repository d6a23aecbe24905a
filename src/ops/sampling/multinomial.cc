#include "ops/sampling/sampler.h"

namespace opwright {

void infer_meta::MultinomialInferMeta(In x, Scalar num_samples, bool replacement, Out out) {
  expect_rank("x", x, 1, /*or_more=*/true);
  Shape shape = x.shape();
  const int64_t count = shape.back() = integer_of("num_samples", num_samples);
  if (count < 0 || x.dim(-1) == 0 || (!replacement && count > x.dim(-1))) {
    throw ValueError("cannot draw ", count, " samples from ", x.dim(-1), " categories");
  }
  *out = MetaTensor(shape, DType::int64);
}

namespace kernels {

// Each possible category has a key. With replacement, that is the weight up to and including it.
// Without, it is the logarithm of an exponential waiting time, and the first to arrive are drawn.
template <typename T>
void multinomial(const Context&, const Tensor& x, bool replacement, Tensor* out) {
  const int64_t width = x.dim(-1), count = out->dim(-1), rows = x.numel() / width;
  replacement |= count == 1;
  for_each_sample(RandomStream::next(), rows, width + count, [&](Sampler& sampler, int64_t row) {
    const T* weights = x.data<T>() + row * width;
    const double largest = *std::max_element(weights, weights + width);
    std::vector<std::pair<double, int64_t>> keys(width);
    int64_t size = 0, needed = replacement ? 1 : count;
    double total = 0;
    for (int64_t i = 0; i < width; ++i) {
      if (checked_weight("x", weights[i]) == 0) continue;
      const double wait = replacement ? 0 : std::log(-std::log(sampler.uniform()));
      keys[size++] = {
          replacement ? total += weights[i] / largest : wait - std::log(double{weights[i]}), i};
    }
    if (size < needed)
      throw ValueError("a row has ", size, " positive weights, but needs ", needed);
    const auto first = keys.begin(), last = first + size;
    if (!replacement) std::partial_sort(first, first + count, last);
    for (int64_t i = 0, *drawn = out->data<int64_t>() + row * count; i < count; ++i) {
      const std::pair point(sampler.uniform() * total, int64_t{0});
      drawn[i] = (replacement ? std::lower_bound(first, last, point) : first + i)->second;
    }
  });
}
OPWRIGHT_INSTANTIATE(multinomial);

}  // namespace kernels
}  // namespace opwright
