#include <algorithm>

#include "ops/common/axes.h"
#include "ops/common/window.h"
#include "opwright/op/expand.h"
#include "opwright/op/flatten.h"
#include "opwright/op/reshape.h"
#include "opwright/op/squeeze.h"
#include "opwright/op/transpose.h"
#include "opwright/op/unsqueeze.h"

namespace opwright::infer_meta {
namespace {

// The product of the positive sizes.
int64_t filled_size(const Shape& shape) {
  Shape positive = shape;
  for (int64_t& size : positive) size = std::max<int64_t>(size, 1);
  return numel_of(positive);
}

}  // namespace

void ReshapeInferMeta(const MetaTensor& x, const IntArray& shape, MetaTensor* out) {
  const auto count = [](const Shape& sizes, int64_t size) {
    return std::count(sizes.begin(), sizes.end(), size);
  };
  if (count(shape, -1) > 1) throw ValueError("shape may hold -1 only once, but is ", shape);
  const int64_t numel = x.numel();
  Shape result = shape;
  for (int64_t i = 0; i < std::min<int64_t>(result.size(), x.rank()); ++i) {
    if (result[i] == 0 && numel > 0) result[i] = x.shape()[i];
  }
  if (int64_t* unknown = std::find(result.begin(), result.end(), -1); unknown != result.end()) {
    // For an empty x, the sizes other than zero are what has to be matched.
    const bool is_zero = count(x.shape(), 0) > count(result, 0);
    *unknown = is_zero ? 0 : filled_size(x.shape()) / filled_size(result);
  }
  if (numel_of(result) != numel) {
    throw ValueError("x has shape ", x.shape(), ", which cannot be reshaped to ", shape);
  }
  *out = MetaTensor(result, x.dtype());
}

void GradSameWithXInferMeta(const MetaTensor& x, const MetaTensor& out_grad, MetaTensor* x_grad) {
  if (out_grad.numel() != x.numel()) {
    throw ValueError("out_grad must have as many elements as x, of shape ", x.shape(),
                     ", but has shape ", out_grad.shape());
  }
  *x_grad = x;
}

void TransposeInferMeta(const MetaTensor& x, const IntArray& perm, MetaTensor* out) {
  *out = MetaTensor(support::permuted(x.shape(), perm), x.dtype());
}

void TransposeGradInferMeta(const MetaTensor& out_grad, const IntArray& perm, MetaTensor* x_grad) {
  TransposeInferMeta(out_grad, support::inverse_permutation(out_grad.rank(), perm), x_grad);
}

void ExpandInferMeta(const MetaTensor& x, const IntArray& shape, MetaTensor* out) {
  *out = MetaTensor(support::expanded_shape(x.shape(), shape), x.dtype());
}

void SqueezeInferMeta(const MetaTensor& x, const IntArray& axis, MetaTensor* out) {
  uint64_t named = axis.empty() ? ~uint64_t{0} : 0;
  for (const int64_t each : axis) named |= uint64_t{1} << normalize_axis(each, x.rank());
  Shape shape;
  for (int64_t i = 0; i < x.rank(); ++i) {
    if (x.shape()[i] != 1 || !((named >> i) & 1)) shape.push_back(x.shape()[i]);
  }
  *out = MetaTensor(shape, x.dtype());
}

void UnsqueezeInferMeta(const MetaTensor& x, const IntArray& axis, MetaTensor* out) {
  *out = MetaTensor(support::with_unit_axes(x.shape(), axis, "axis"), x.dtype());
}

void FlattenInferMeta(const MetaTensor& x, int start_axis, int stop_axis, MetaTensor* out) {
  const int64_t first = normalize_axis(start_axis, x.rank(), "start_axis");
  const int64_t last = normalize_axis(stop_axis, x.rank(), "stop_axis");
  if (first > last) {
    throw ValueError("start_axis ", start_axis, " comes after stop_axis ", stop_axis);
  }
  Shape shape(x.shape().begin(), x.shape().begin() + first);
  shape.push_back(1);
  for (int64_t i = first; i < x.rank(); ++i) {
    if (i > last) shape.push_back(1);
    shape.back() *= x.shape()[i];
  }
  *out = MetaTensor(shape, x.dtype());
}

}  // namespace opwright::infer_meta
