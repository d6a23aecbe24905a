#include "ops/common/op.h"
#include "ops/sparse_layouts/parts.h"

namespace opwright {

void infer_meta::sparse::ToCooInferMeta(In x, int64_t sparse_dim, Out out) {
  if (sparse_dim < 0 || sparse_dim > x.rank()) {
    throw ValueError("sparse_dim must be in [0, ", x.rank(), "], but is ", sparse_dim);
  }
  *out = {x.shape(), x.dtype()};
}

void infer_meta::sparse::ToCsrInferMeta(In x, Out out) {
  expect_matrices(x.shape());
  *out = {x.shape(), x.dtype()};
}

void infer_meta::sparse::ConversionGradInferMeta(In out_grad, In x, Out x_grad) {
  if (x) expect_shape("out_grad", out_grad, x.shape());
  *x_grad = x ? x : out_grad;
}

namespace kernels {
namespace {

// x with this many sparse axes. Of a dense x, the blocks that are not all zero.
Tensor sparsify(const Context& ctx, const Tensor& x, Layout layout, int64_t rank) {
  const Shape shape = leading(x.shape(), rank);
  const int64_t block = x.numel() ? x.numel() / numel_of(shape) : 1;
  Keys keys;
  const auto keep = [&](int64_t element) {
    if (keys.empty() || keys.back() != element / block) keys.push_back(element / block);
  };
  if (x.pattern()) {
    for (const int64_t element : element_keys(x.meta())) keep(element);
  } else {
    const Tensor nonzero = ctx.contiguous(x, DType::boolean);
    const bool* flags = nonzero.data<bool>();
    for (int64_t i = 0; i < x.numel(); ++i) {
      if (flags[i]) keep(i);
    }
  }
  const Tensor values = blocks_at(ctx, x, rank, keys);
  const DType index_dtype = x.pattern() ? x.pattern().index_dtype() : DType::int64;
  return Tensor::sparse(Pattern(layout, shape, std::move(keys), index_dtype), values);
}

}  // namespace

template <typename T>
void sparse_to_sparse_coo(const Context& ctx, const Tensor& x, int64_t sparse_dim, Tensor* out) {
  *out = sparsify(ctx, x, Layout::sparse_coo, sparse_dim);
}
OPWRIGHT_INSTANTIATE(sparse_to_sparse_coo);

template <typename T>
void sparse_to_sparse_csr(const Context& ctx, const Tensor& x, Tensor* out) {
  *out = sparsify(ctx, x, Layout::sparse_csr, x.rank());
}
OPWRIGHT_INSTANTIATE(sparse_to_sparse_csr);

}  // namespace kernels
}  // namespace opwright
