#include "ops/common/axes.h"
#include "opwright/op/gather.h"
#include "opwright/op/gather_nd.h"
#include "opwright/op/put_along_axis.h"
#include "opwright/op/scatter_nd_add.h"
#include "opwright/op/take_along_axis.h"

namespace opwright::infer_meta {
namespace {

// A float would lose its fraction, and its gradient, in a tensor of integers.
void expect_same_kind(const char* argument, const MetaTensor& given, const char* target_name,
                      const MetaTensor& target) {
  if (given.dtype() == target.dtype()) return;
  if (is_floating(given.dtype()) && is_floating(target.dtype())) return;
  throw TypeError(argument, " must be ",
                  is_floating(target.dtype()) ? "floating" : name_of(target.dtype()), " like ",
                  target_name, ", but is ", given.dtype());
}

}  // namespace

void GatherInferMeta(const MetaTensor& x, const MetaTensor& index, Scalar axis, MetaTensor* out) {
  expect_indices("index", index);
  if (x.rank() == 0) throw ValueError("x must have at least one axis, but is 0-d");
  if (index.rank() > 2 || (index.rank() == 2 && index.dim(1) != 1)) {
    throw ValueError("index must have shape (), (n,) or (n, 1), but has ", index.shape());
  }
  const int64_t along = normalize_axis(support::integer_of("axis", axis), x.rank());
  Shape shape = x.shape();
  shape[along] = index.numel();
  if (index.rank() == 0) shape.erase(shape.begin() + along);
  *out = MetaTensor(shape, x.dtype());
}

void GatherNdInferMeta(const MetaTensor& x, const MetaTensor& index, MetaTensor* out) {
  expect_indices("index", index);
  if (index.rank() == 0 || index.dim(-1) > x.rank()) {
    throw ValueError("index must have a last axis of at most ", x.rank(),
                     " coordinates, for shape ", x.shape(), ", but has shape ", index.shape());
  }
  Shape shape(index.shape().begin(), index.shape().end() - 1);
  shape.append(x.shape().begin() + index.dim(-1), x.shape().end());
  *out = MetaTensor(shape, x.dtype());
}

void ScatterNdAddInferMeta(const MetaTensor& x, const MetaTensor& index, const MetaTensor& updates,
                           MetaTensor* out) {
  MetaTensor slices;
  GatherNdInferMeta(x, index, &slices);
  expect_shape("updates", updates, slices.shape());
  expect_same_kind("updates", updates, "x", x);
  *out = MetaTensor(x.shape(), promote(x.dtype(), updates.dtype()));
}

void ScatterNdAddGradInferMeta(const MetaTensor& index, const MetaTensor& updates,
                               const MetaTensor& out_grad, MetaTensor* x_grad,
                               MetaTensor* updates_grad) {
  ScatterNdAddInferMeta(out_grad, index, updates, x_grad);
  *x_grad = out_grad;
  *updates_grad = updates;
}

void TakeAlongAxisInferMeta(const MetaTensor& arr, const MetaTensor& indices, int axis,
                            MetaTensor* out) {
  expect_indices("indices", indices);
  const int64_t along = normalize_axis(axis, arr.rank());
  bool fits = indices.rank() == arr.rank();
  for (int64_t i = 0; fits && i < arr.rank(); ++i) {
    fits = i == along || indices.shape()[i] <= arr.shape()[i];
  }
  if (!fits) {
    throw ValueError("indices must have as many axes as arr, of shape ", arr.shape(),
                     ", and be no longer but along axis ", along, ", but has shape ",
                     indices.shape());
  }
  *out = MetaTensor(indices.shape(), arr.dtype());
}

void PutAlongAxisInferMeta(const MetaTensor& arr, const MetaTensor& indices,
                           const MetaTensor& values, int axis, const std::string& reduce,
                           MetaTensor* out) {
  TakeAlongAxisInferMeta(arr, indices, axis, out);
  if (!broadcasts_to(values.shape(), indices.shape())) {
    throw ValueError("values has shape ", values.shape(),
                     ", which cannot be broadcast to that of indices, ", indices.shape());
  }
  expect_same_kind("values", values, "arr", arr);
  for (const char* known : {"mul", "multiply", "mean", "amin", "amax"}) {
    if (reduce != known) continue;
    throw NotImplementedError("reduce '", reduce, "' is not supported; 'assign' and 'add' are");
  }
  if (reduce != "assign" && reduce != "add") {
    throw ValueError("reduce must be 'assign' or 'add', but is '", reduce, "'");
  }
  *out = arr;
}

}  // namespace opwright::infer_meta
