#include "ops/common/op.h"

namespace opwright::infer_meta::sparse {
namespace {

// Whether x has dense axes, and a tensor of this shape varies along those alone.
bool is_bias_for(In x, const Shape& shape) {
  const int64_t dense_axes = x.rank() - x.pattern().rank();
  const auto first_dense = shape.end() - std::min<int64_t>(dense_axes, shape.size());
  return dense_axes > 0 &&
         std::all_of(shape.begin(), first_dense, [](int64_t size) { return size == 1; });
}

}  // namespace

void TruthInferMeta(In x, Out out) { *out = x.with_dtype(DType::boolean); }

void FullLikeInferMeta(In x, Scalar value, DType dtype, Out out) {
  *out = dtype == DType::undefined ? x : x.with_dtype(dtype);
  expect_fits("value", value, out->dtype());
}

void ScaleInferMeta(In x, double scale, double bias, Out out) {
  *out = x;
  if (!is_integer(x.dtype())) return;
  for (const auto& [name, number] : {std::pair("scale", scale), {"bias", bias}}) {
    expect_fits(name, number, DType::int64);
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

}  // namespace opwright::infer_meta::sparse
