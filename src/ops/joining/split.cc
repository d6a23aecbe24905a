#include "ops/common/axes.h"
#include "opwright/op/concat.h"
#include "opwright/op/split.h"
#include "opwright/op/split_with_num.h"
#include "opwright/op/stack.h"
#include "opwright/op/unstack.h"

namespace opwright::infer_meta {
namespace {

DType common_dtype(const MetaTensorList& x) {
  if (x.empty()) throw ValueError("x must hold at least one tensor, but is empty");
  DType dtype = DType::undefined;
  for (const MetaTensor& member : x) dtype = promote(dtype, member.dtype());
  return dtype;
}

int64_t existing_axis(const MetaTensor& x, Scalar axis) {
  const int64_t given = support::integer_of("axis", axis);
  if (x.rank() == 0) throw ValueError("x must have at least one axis, but is 0-d");
  return normalize_axis(given, x.rank());
}

}  // namespace

void ConcatInferMeta(const MetaTensorList& x, Scalar axis, MetaTensor* out) {
  const DType dtype = common_dtype(x);
  const int64_t along = existing_axis(x[0], axis);
  Shape shape = x[0].shape();
  for (size_t i = 1; i < x.size(); ++i) {
    Shape others = x[i].shape();
    if (others.size() == shape.size()) others[along] = shape[along];
    if (others != shape) {
      throw ValueError("x[", i, "] has shape ", x[i].shape(), ", which must differ from x[0]'s ",
                       x[0].shape(), " only along axis ", along);
    }
    shape[along] += x[i].shape()[along];
    numel_of(shape);
  }
  *out = MetaTensor(shape, dtype);
}

void StackInferMeta(const MetaTensorList& x, int axis, MetaTensor* out) {
  const DType dtype = common_dtype(x);
  Shape shape = x[0].shape();
  for (size_t i = 1; i < x.size(); ++i) {
    if (x[i].shape() == shape) continue;
    throw ValueError("x[", i, "] must have x[0]'s shape ", shape, ", but has ", x[i].shape());
  }
  shape.insert(shape.begin() + normalize_axis(axis, shape.size() + 1), x.size());
  *out = MetaTensor(shape, dtype);
}

void SplitInferMeta(const MetaTensor& x, const IntArray& sections, Scalar axis,
                    MetaTensorList* out) {
  const int64_t along = existing_axis(x, axis);
  if (sections.empty()) throw ValueError("sections must hold at least one size, but is empty");
  int64_t left = x.shape()[along];
  bool has_rest = false;
  for (const int64_t size : sections) {
    if (size < -1 || (size == -1 && std::exchange(has_rest, true))) {
      throw ValueError("sections may hold sizes and one -1, but is ", sections);
    }
    if (size > 0 && left >= 0) left -= size;
  }
  if (left < 0 || (left > 0 && !has_rest)) {
    throw ValueError("sections ", sections, " must add up to ", x.shape()[along],
                     ", the size of axis ", along);
  }
  Shape shape = x.shape();
  for (size_t i = 0; i < sections.size(); ++i) {
    shape[along] = sections[i] == -1 ? left : sections[i];
    (*out)[i] = MetaTensor(shape, x.dtype());
  }
}

void SplitWithNumInferMeta(const MetaTensor& x, int num, Scalar axis, MetaTensorList* out) {
  const int64_t along = existing_axis(x, axis);
  Shape shape = x.shape();
  if (num <= 0 || shape[along] % num != 0) {
    throw ValueError("num must be positive and divide ", shape[along], ", the size of axis ", along,
                     ", but is ", num);
  }
  shape[along] /= num;
  out->assign(num, MetaTensor(shape, x.dtype()));
}

void UnstackInferMeta(const MetaTensor& x, int axis, int num, MetaTensorList* out) {
  const int64_t along = existing_axis(x, axis);
  Shape shape = x.shape();
  const int64_t count = shape[along];
  if (num != 0 && num != count) {
    throw ValueError("num must be 0 or ", count, ", the size of axis ", along, ", but is ", num);
  }
  shape.erase(shape.begin() + along);
  out->assign(count, MetaTensor(shape, x.dtype()));
}

}  // namespace opwright::infer_meta
