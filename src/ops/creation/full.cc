#include "ops/common/axes.h"
#include "ops/common/numbers.h"
#include "opwright/op/arange.h"
#include "opwright/op/cast.h"
#include "opwright/op/full.h"
#include "opwright/op/full_like.h"
#include "opwright/op/one_hot.h"

namespace opwright::infer_meta {

void FullInferMeta(const IntArray& shape, Scalar value, DType dtype, MetaTensor* out) {
  *out = MetaTensor(shape, dtype == DType::undefined ? DType::float32 : dtype);
  support::expect_fits("value", value, out->dtype());
}

void FullLikeInferMeta(const MetaTensor& x, Scalar value, DType dtype, MetaTensor* out) {
  FullInferMeta(x.shape(), value, dtype == DType::undefined ? x.dtype() : dtype, out);
}

void ArangeInferMeta(const MetaTensor& start, const MetaTensor& end, const MetaTensor& step,
                     DType dtype, MetaTensor* out) {
  for (const auto& [name, bound] : {std::pair{"start", &start}, {"end", &end}, {"step", &step}}) {
    if (bound->numel() != 1) {
      throw ValueError(name, " must hold one element, but has shape ", bound->shape());
    }
  }
  const DType promoted = promote(start.dtype(), promote(end.dtype(), step.dtype()));
  *out = MetaTensor::deferred(dtype == DType::undefined ? promoted : dtype);
}

void CastInferMeta(const MetaTensor& x, DType dtype, MetaTensor* out) {
  if (dtype == DType::undefined) throw TypeError("dtype must be given, but is None");
  *out = x.with_dtype(dtype);
}

void OneHotInferMeta(const MetaTensor& x, Scalar num_classes, MetaTensor* out) {
  expect_indices("x", x);
  Shape shape = x.shape();
  shape.push_back(support::integer_of("num_classes", num_classes));
  if (shape.back() < 0) throw ValueError("num_classes cannot be negative, but is ", shape.back());
  *out = MetaTensor(shape, DType::float32);
}

}  // namespace opwright::infer_meta
