#include "ops/common/op.h"
#include "ops/sparse_layouts/parts.h"

namespace opwright {

void infer_meta::sparse::SelectedRowsInferMeta(In values, In rows, int64_t height, Out out) {
  expect_index_array("rows", rows, 1);
  expect_blocks(values, rows.dim(0));
  numel_of(blocks_of(values.shape(), 1, height));
  *out = MetaTensor::deferred(values.dtype());
}

void infer_meta::sparse::SelectedRowsGradInferMeta(In rows, In out_grad, Out values_grad) {
  expect_index_array("rows", rows, 1);
  *values_grad = {blocks_of(out_grad.shape(), 1, rows.dim(0)), out_grad.dtype()};
}

namespace kernels {

template <typename T>
void sparse_selected_rows(const Context& ctx, const Tensor& values, const Tensor& rows,
                          int64_t height, Tensor* out) {
  const Keys keys = keys_from_indices("rows", read_all(ctx, rows), {height}, rows.numel());
  *out = assemble(ctx, Layout::selected_rows, {height}, keys, values, rows.dtype());
}
OPWRIGHT_INSTANTIATE(sparse_selected_rows);

template <typename T>
void sparse_selected_rows_grad(const Context& ctx, const Tensor& rows, const Tensor& out_grad,
                               Tensor* values_grad) {
  const Keys keys = keys_from_indices("rows", read_all(ctx, rows), {out_grad.dim(0)}, rows.numel());
  *values_grad = blocks_at(ctx, out_grad, 1, keys);
}
OPWRIGHT_INSTANTIATE(sparse_selected_rows_grad);

}  // namespace kernels
}  // namespace opwright
