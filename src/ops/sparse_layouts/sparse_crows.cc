#include "ops/common/op.h"
#include "ops/sparse_layouts/parts.h"

namespace opwright {

void infer_meta::sparse::CrowsInferMeta(In x, Out out) {
  if (x.pattern()) *out = {{pointer_count(x.shape())}, x.pattern().index_dtype()};
}

namespace kernels {

template <typename T>
void sparse_crows(const Context& ctx, const Tensor& x, Tensor* out) {
  const Keys& starts = x.pattern().rows().starts;
  const int64_t rows = x.rank() < 2 ? 1 : x.dim(-2);
  Keys pointers(out->numel());
  for (int64_t i = 0; i < out->numel(); ++i) {
    const int64_t first_row = i / (rows + 1) * rows;
    pointers[i] = starts[first_row + i % (rows + 1)] - starts[first_row];
  }
  store_indices(ctx, pointers, out);
}
OPWRIGHT_INSTANTIATE(sparse_crows);

}  // namespace kernels
}  // namespace opwright
