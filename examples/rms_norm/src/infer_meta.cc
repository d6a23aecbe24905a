#include "norms/op/rms_norm.h"

namespace norms::infer_meta {

void RmsNormInferMeta(const MetaTensor& x, const MetaTensor& weight, double epsilon,
                      MetaTensor* out) {
  expect_floating("x", x);
  expect_floating("weight", weight);
  if (x.rank() == 0) throw ValueError("x needs an axis, but has shape ", x.shape());
  expect_shape("weight", weight, {x.dim(-1)});
  if (!(epsilon >= 0)) throw ValueError("epsilon must be zero or more, but is ", epsilon);
  *out = MetaTensor(x.shape(), promote(x.dtype(), weight.dtype()));
}

}  // namespace norms::infer_meta
