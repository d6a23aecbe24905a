#include "opwright/op/softmax.h"

#include "ops/common/axes.h"
#include "opwright/op/cross_entropy_with_softmax.h"

namespace opwright::infer_meta {

void SoftmaxInferMeta(const MetaTensor& x, int axis, MetaTensor* out) {
  normalize_axis(axis, x.rank());
  *out = x;
}

void CrossEntropyWithSoftmaxInferMeta(const MetaTensor& input, const MetaTensor& label,
                                      bool soft_label, int axis, MetaTensor* softmax,
                                      MetaTensor* loss) {
  if (input.rank() == 0 || input.dim(axis) == 0) {
    throw ValueError("the scores need an axis of classes, but have shape ", input.shape());
  }
  const Shape kept = support::reduced_shape(input.shape(), {axis}, true);
  if (soft_label) {
    expect_floating("with soft_label, label", label);
    expect_shape("with soft_label, label", label, input.shape());
  } else {
    expect_indices("without soft_label, label", label);
    const Shape dropped = support::reduced_shape(input.shape(), {axis}, false);
    if (label.shape() != kept && label.shape() != dropped) {
      throw ValueError("label must have shape ", kept, " or ", dropped, ", but has ",
                       label.shape());
    }
  }
  *softmax = input;
  *loss = MetaTensor(kept, input.dtype());
}

void CrossEntropyWithSoftmaxGradInferMeta(const MetaTensor& label, const MetaTensor& softmax,
                                          const MetaTensor& loss_grad, bool soft_label, int axis,
                                          MetaTensor* input_grad) {
  expect_floating("softmax", softmax);
  MetaTensor loss;
  CrossEntropyWithSoftmaxInferMeta(softmax, label, soft_label, axis, input_grad, &loss);
  expect_shape("loss_grad", loss_grad, loss.shape());
}

}  // namespace opwright::infer_meta
