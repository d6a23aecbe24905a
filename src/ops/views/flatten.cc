#include "ops/common/op.h"

namespace opwright {

void infer_meta::FlattenInferMeta(In x, int start_axis, int stop_axis, Out out) {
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

}  // namespace opwright
