// A tensor here may be dense where a sparse one belongs. The call then fails on its layouts, with
// a message that lists those that exist, so these functions leave that mistake alone.
#include <algorithm>
#include <cmath>

#include "ops/common/numbers.h"
#include "ops/common/window.h"
#include "opwright/op/sparse_add.h"
#include "opwright/op/sparse_cast.h"
#include "opwright/op/sparse_crows.h"
#include "opwright/op/sparse_full_like.h"
#include "opwright/op/sparse_indices.h"
#include "opwright/op/sparse_isnan.h"
#include "opwright/op/sparse_mask_as.h"
#include "opwright/op/sparse_scale.h"
#include "opwright/op/sparse_selected_rows.h"
#include "opwright/op/sparse_slice.h"
#include "opwright/op/sparse_sparse_coo_tensor.h"
#include "opwright/op/sparse_sparse_csr_tensor.h"
#include "opwright/op/sparse_subtract.h"
#include "opwright/op/sparse_to_sparse_coo.h"
#include "opwright/op/sparse_to_sparse_csr.h"
#include "opwright/op/sparse_values.h"
#include "opwright/op/sparse_with_values.h"

namespace opwright::infer_meta::sparse {
namespace {

using In = const MetaTensor&;
using Out = MetaTensor*;

void expect_index_array(const char* name, In indices, int64_t rank) {
  expect_indices(name, indices);
  if (indices.rank() == rank) return;
  throw ValueError(name, " must be ", rank, "-d, but has shape ", indices.shape());
}

// The shape of `count` blocks of a tensor with this many sparse axes.
Shape blocks_of(const Shape& shape, int64_t sparse_rank, int64_t count) {
  if (sparse_rank > static_cast<int64_t>(shape.size())) {
    throw ValueError("there are indices for ", sparse_rank, " axes, but the shape is ", shape);
  }
  Shape blocks{count};
  blocks.append(shape.begin() + sparse_rank, shape.end());
  return blocks;
}

void expect_blocks(In values, int64_t count) {
  if (values.rank() > 0 && values.dim(0) == count) return;
  throw ValueError("values must have ", count, " rows, one for each position, but has shape ",
                   values.shape());
}

int64_t pointer_count(const Shape& shape) {
  numel_of(shape);
  if (shape.size() < 2) return 2;
  const int64_t matrices = numel_of(Shape(shape.begin(), shape.end() - 2));
  return numel_of({matrices, shape.end()[-2] + 1});
}

void expect_csr_parts(In crows, In cols, const Shape& shape) {
  expect_index_array("crows", crows, 1);
  expect_index_array("cols", cols, 1);
  expect_shape("crows", crows, {pointer_count(shape)});
}

void expect_matrices(const Shape& shape) {
  if (shape.size() < 2) throw ValueError("CSR needs at least two axes, but the shape is ", shape);
}

// Whether x has dense axes, and a tensor of this shape varies along those alone.
bool is_bias_for(In x, const Shape& shape) {
  const int64_t dense_axes = x.rank() - x.pattern().rank();
  const auto first_dense = shape.end() - std::min<int64_t>(dense_axes, shape.size());
  return dense_axes > 0 &&
         std::all_of(shape.begin(), first_dense, [](int64_t size) { return size == 1; });
}

}  // namespace

void SparseCooTensorInferMeta(In values, In indices, const IntArray& shape, Out out) {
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

void SparseCooTensorGradInferMeta(In indices, In out_grad, Out values_grad) {
  expect_index_array("indices", indices, 2);
  *values_grad = {blocks_of(out_grad.shape(), indices.dim(0), indices.dim(1)), out_grad.dtype()};
}

void SparseCsrTensorInferMeta(In values, In crows, In cols, const IntArray& shape, Out out) {
  expect_matrices(shape);
  expect_csr_parts(crows, cols, shape);
  expect_shape("values", values, cols.shape());
  *out = MetaTensor::deferred(values.dtype());
}

void SparseCsrTensorGradInferMeta(In crows, In cols, In out_grad, Out values_grad) {
  expect_matrices(out_grad.shape());
  expect_csr_parts(crows, cols, out_grad.shape());
  *values_grad = {cols.shape(), out_grad.dtype()};
}

void SelectedRowsInferMeta(In values, In rows, int64_t height, Out out) {
  expect_index_array("rows", rows, 1);
  expect_blocks(values, rows.dim(0));
  numel_of(blocks_of(values.shape(), 1, height));
  *out = MetaTensor::deferred(values.dtype());
}

void SelectedRowsGradInferMeta(In rows, In out_grad, Out values_grad) {
  expect_index_array("rows", rows, 1);
  *values_grad = {blocks_of(out_grad.shape(), 1, rows.dim(0)), out_grad.dtype()};
}

void WithValuesInferMeta(In mask, In values, Out out) {
  if (mask.pattern()) expect_shape("values", values, mask.values_shape());
  *out = mask.with_dtype(values.dtype());
}

void WithValuesGradInferMeta(In mask, In out_grad, Out values_grad) {
  expect_shape("out_grad", out_grad, mask.shape());
  *values_grad = {mask.values_shape(), out_grad.dtype()};
}

void ValuesInferMeta(In x, Out out) {
  *out = x.pattern() ? MetaTensor(x.values_shape(), x.dtype()) : MetaTensor::deferred(x.dtype());
}

void IndicesInferMeta(In x, Out out) {
  if (x.pattern()) *out = {{x.pattern().rank(), x.pattern().size()}, x.pattern().index_dtype()};
}

void CrowsInferMeta(In x, Out out) {
  if (x.pattern()) *out = {{pointer_count(x.shape())}, x.pattern().index_dtype()};
}

void ToCooInferMeta(In x, int64_t sparse_dim, Out out) {
  if (sparse_dim < 0 || sparse_dim > x.rank()) {
    throw ValueError("sparse_dim must be in [0, ", x.rank(), "], but is ", sparse_dim);
  }
  *out = {x.shape(), x.dtype()};
}

void ToCsrInferMeta(In x, Out out) {
  expect_matrices(x.shape());
  *out = {x.shape(), x.dtype()};
}

void ConversionGradInferMeta(In out_grad, In x, Out x_grad) {
  if (x) expect_shape("out_grad", out_grad, x.shape());
  *x_grad = x ? x : out_grad;
}

void MaskAsInferMeta(In x, In mask, Out out) {
  expect_shape("x", x, mask.shape());
  *out = mask.with_dtype(x.dtype());
}

void TruthInferMeta(In x, Out out) { *out = x.with_dtype(DType::boolean); }

void FullLikeInferMeta(In x, Scalar value, DType dtype, Out out) {
  *out = dtype == DType::undefined ? x : x.with_dtype(dtype);
  support::expect_fits("value", value, out->dtype());
}

void ScaleInferMeta(In x, double scale, double bias, Out out) {
  *out = x;
  if (!is_integer(x.dtype())) return;
  for (const auto& [name, number] : {std::pair("scale", scale), {"bias", bias}}) {
    support::expect_fits(name, number, DType::int64);
    if (std::abs(number) < 0x1p53) continue;
    throw ValueError(name, " is passed as a float, which rounds integers from 2**53 on, but is ",
                     number, "; compute on values(), and use sparse_with_values");
  }
}

void CastInferMeta(In x, DType index_dtype, DType value_dtype, Out out) {
  *out = value_dtype == DType::undefined ? x : x.with_dtype(value_dtype);
  const Pattern& old = x.pattern();
  if (!old || index_dtype == DType::undefined || index_dtype == old.index_dtype()) return;
  *out = {x.shape(), out->dtype(), Pattern(old.layout(), old.shape(), old.keys(), index_dtype)};
}

void ElementwiseInferMeta(In x, In y, Out out) {
  if (is_floating(x.dtype()) != is_floating(y.dtype()) ||
      (!is_floating(x.dtype()) && x.dtype() != y.dtype())) {
    throw TypeError("x is ", x.dtype(), " and y is ", y.dtype(), "; cast one to the other");
  }
  if (y.pattern() || !broadcasts_to(y.shape(), x.shape())) expect_shape("y", y, x.shape());
  if (x.pattern() && y.pattern() && x.pattern().rank() != y.pattern().rank()) {
    throw ValueError("x has ", x.pattern().rank(), " sparse axes, but y has ", y.pattern().rank());
  }
  const bool keeps_pattern = !y.pattern() || y.pattern().same_positions(x.pattern());
  *out = {x.shape(), promote(x.dtype(), y.dtype()), keeps_pattern ? x.pattern() : Pattern()};
}

void AddInferMeta(In x, In y, Out out) {
  ElementwiseInferMeta(x, y, out);
  if (x.layout() != Layout::sparse_coo || y.pattern() || x.numel() == 0) return;
  const bool stores_all = x.pattern().size() == numel_of(x.pattern().shape());
  if (stores_all || is_bias_for(x, y.shape())) return;
  throw ValueError("a dense y must be a bias over the dense axes of x, which has ",
                   x.rank() - x.pattern().rank(), ", but y has shape ", y.shape(),
                   ", and would be lost where x stores nothing; use x.to_dense() + y, or add "
                   "sparse_mask_as(y, x) to keep the pattern");
}

void SliceInferMeta(In x, const IntArray& axes, const IntArray& starts, const IntArray& ends,
                    Out out) {
  *out = {support::sliced_densely(x.shape(), axes, starts, ends, {}).shape, x.dtype()};
}

}  // namespace opwright::infer_meta::sparse
