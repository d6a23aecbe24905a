#include "ops/common/op.h"
#include "ops/sparse_layouts/parts.h"

namespace opwright {
namespace {

void expect_csr_parts(In crows, In cols, const Shape& shape) {
  expect_index_array("crows", crows, 1);
  expect_index_array("cols", cols, 1);
  expect_shape("crows", crows, {pointer_count(shape)});
}

}  // namespace

void infer_meta::sparse::SparseCsrTensorInferMeta(In values, In crows, In cols,
                                                  const IntArray& shape, Out out) {
  expect_matrices(shape);
  expect_csr_parts(crows, cols, shape);
  expect_shape("values", values, cols.shape());
  *out = MetaTensor::deferred(values.dtype());
}

void infer_meta::sparse::SparseCsrTensorGradInferMeta(In crows, In cols, In out_grad,
                                                      Out values_grad) {
  expect_matrices(out_grad.shape());
  expect_csr_parts(crows, cols, out_grad.shape());
  *values_grad = {cols.shape(), out_grad.dtype()};
}

namespace kernels {
namespace {

Keys keys_from_csr(const Context& ctx, const Tensor& crows, const Tensor& cols,
                   const Shape& shape) {
  const Keys pointers = read_all(ctx, crows);
  Keys keys = read_all(ctx, cols);
  const auto count = static_cast<int64_t>(keys.size());
  const int64_t rows = shape.end()[-2];
  int64_t next = 0;
  int64_t row = 0;
  for (size_t at = 0; at < pointers.size(); ++at) {
    if (at % (rows + 1) == 0) {
      if (pointers[at] != 0)
        throw ValueError("crows must start at 0, but starts at ", pointers[at]);
      continue;
    }
    if (pointers[at] < pointers[at - 1] || pointers[at] - pointers[at - 1] > count - next) {
      throw ValueError("crows must rise to the ", count, " of cols, but goes from ",
                       pointers[at - 1], " to ", pointers[at]);
    }
    for (const int64_t end = next + pointers[at] - pointers[at - 1]; next < end; ++next) {
      keys[next] = row * shape.back() + checked_index("cols", keys[next], shape.back());
    }
    ++row;
  }
  if (next != count) throw ValueError("crows counts ", next, " values, but cols has ", count);
  return keys;
}

}  // namespace

template <typename T>
void sparse_csr_tensor(const Context& ctx, const Tensor& values, const Tensor& crows,
                       const Tensor& cols, const IntArray& shape, Tensor* out) {
  const Keys keys = keys_from_csr(ctx, crows, cols, shape);
  *out = assemble(ctx, Layout::sparse_csr, shape, keys, values, cols.dtype());
}
OPWRIGHT_INSTANTIATE(sparse_csr_tensor);

template <typename T>
void sparse_csr_tensor_grad(const Context& ctx, const Tensor& crows, const Tensor& cols,
                            const Tensor& out_grad, Tensor* values_grad) {
  const Keys keys = keys_from_csr(ctx, crows, cols, out_grad.shape());
  *values_grad = blocks_at(ctx, out_grad, out_grad.rank(), keys);
}
OPWRIGHT_INSTANTIATE(sparse_csr_tensor_grad);

}  // namespace kernels
}  // namespace opwright
