#include "ops/common/op.h"

namespace opwright {

void infer_meta::ShardIndexInferMeta(In input, int index_num, int nshards, int shard_id, Out out) {
  expect_indices("input", input);
  if (index_num <= 0) throw ValueError("index_num must be positive, but is ", index_num);
  if (shard_id < 0 || shard_id >= nshards) {
    throw ValueError("shard_id must be in [0, ", nshards, "), but is ", shard_id);
  }
  *out = input;
}

namespace kernels {

template <typename T>
void shard_index(const Context&, const Tensor& input, int index_num, int nshards, int shard_id,
                 int ignore_value, Tensor* out) {
  const int64_t size = (index_num - 1) / nshards + 1, first = size * shard_id;
  std::transform(input.data<T>(), input.data<T>() + input.numel(), out->data<T>(), [=](T index) {
    if (index < 0 || index >= index_num) {
      throw IndexError("input must hold indices in [0, ", index_num, "), but holds ", index);
    }
    return index >= first && index < first + size ? index - first : ignore_value;
  });
}
OPWRIGHT_INSTANTIATE(shard_index);

}  // namespace kernels
}  // namespace opwright
