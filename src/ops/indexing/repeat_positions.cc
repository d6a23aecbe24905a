#include "ops/common/op.h"

namespace opwright {

void infer_meta::RepeatPositionsInferMeta(In repeats, Out out) {
  if (repeats.rank() != 1) {
    throw ValueError("repeats must have one axis, but has shape ", repeats.shape());
  }
  *out = MetaTensor::deferred(DType::int64);
}

namespace kernels {

template <typename T>
void repeat_positions(const Context& ctx, const Tensor& repeats, Tensor* out) {
  const T* counts = repeats.data<T>();
  int64_t total = 0;
  for (int64_t i = 0; i < repeats.numel(); ++i) {
    if (counts[i] < 0) throw ValueError("repeats cannot be negative, but holds ", counts[i]);
    if (counts[i] > INT64_MAX - total) throw ValueError("repeats add up to too many elements");
    total += counts[i];
  }
  *out = ctx.empty({total}, DType::int64);
  int64_t* next = out->data<int64_t>();
  for (int64_t i = 0; i < repeats.numel(); ++i) next = std::fill_n(next, counts[i], i);
}
OPWRIGHT_INSTANTIATE(repeat_positions);

}  // namespace kernels
}  // namespace opwright
