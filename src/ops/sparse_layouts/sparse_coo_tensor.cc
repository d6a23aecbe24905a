#include "ops/common/op.h"
#include "ops/sparse_layouts/parts.h"

namespace opwright {

void infer_meta::sparse::SparseCooTensorInferMeta(In values, In indices, const IntArray& shape,
                                                  Out out) {
  expect_index_array("indices", indices, 2);
  expect_blocks(values, indices.dim(1));
  if (indices.dim(0) > static_cast<int64_t>(kMaxRank)) {
    throw ValueError("indices must have one row for each sparse axis, but has ", indices.dim(0));
  }
  numel_of(shape);
  if (!shape.empty())
    expect_shape("values", values, blocks_of(shape, indices.dim(0), indices.dim(1)));
  *out = MetaTensor::deferred(values.dtype());
}

void infer_meta::sparse::SparseCooTensorGradInferMeta(In indices, In out_grad, Out values_grad) {
  expect_index_array("indices", indices, 2);
  *values_grad = {blocks_of(out_grad.shape(), indices.dim(0), indices.dim(1)), out_grad.dtype()};
}

namespace kernels {

template <typename T>
void sparse_coo_tensor(const Context& ctx, const Tensor& values, const Tensor& indices,
                       const IntArray& shape, Tensor* out) {
  const Keys all = read_all(ctx, indices);
  const int64_t count = indices.dim(1);
  Shape sparse_shape = shape.empty() ? Shape(indices.dim(0), 0) : leading(shape, indices.dim(0));
  for (size_t i = 0; i < all.size() && shape.empty(); ++i) {
    const int64_t index = checked_index("indices", all[i], INT64_MAX);
    sparse_shape[i / count] = std::max(sparse_shape[i / count], index + 1);
  }
  numel_of(sparse_shape);
  const Keys keys = keys_from_indices("indices", all, sparse_shape, count);
  *out = assemble(ctx, Layout::sparse_coo, sparse_shape, keys, values, indices.dtype());
}
OPWRIGHT_INSTANTIATE(sparse_coo_tensor);

template <typename T>
void sparse_coo_tensor_grad(const Context& ctx, const Tensor& indices, const Tensor& out_grad,
                            Tensor* values_grad) {
  const Shape shape = leading(out_grad.shape(), indices.dim(0));
  const Keys keys = keys_from_indices("indices", read_all(ctx, indices), shape, indices.dim(1));
  *values_grad = blocks_at(ctx, out_grad, shape.size(), keys);
}
OPWRIGHT_INSTANTIATE(sparse_coo_tensor_grad);

}  // namespace kernels
}  // namespace opwright
