#include "ops/common/op.h"
#include "ops/sparse_layouts/parts.h"

namespace opwright {

void infer_meta::sparse::IndicesInferMeta(In x, Out out) {
  if (x.pattern()) *out = {{x.pattern().rank(), x.pattern().size()}, x.pattern().index_dtype()};
}

namespace kernels {

template <typename T>
void sparse_indices(const Context& ctx, const Tensor& x, Tensor* out) {
  const Pattern& pattern = x.pattern();
  Keys indices(out->numel());
  int64_t column = 0;
  map_keys(pattern.keys(), pattern.shape(), [&](const IntArray& index) {
    for (size_t axis = 0; axis < index.size(); ++axis) {
      indices[axis * pattern.size() + column] = index[axis];
    }
    return column++;
  });
  store_indices(ctx, indices, out);
}
OPWRIGHT_INSTANTIATE(sparse_indices);

}  // namespace kernels
}  // namespace opwright
