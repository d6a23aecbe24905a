#include "opwright/op/add_n.h"
#include "opwright/op/sgd_.h"

namespace opwright::infer_meta {

void AddNGradInferMeta(const MetaTensorList& inputs, const MetaTensor& out_grad,
                       MetaTensorList* inputs_grad) {
  for (const MetaTensor& input : inputs) expect_shape("out_grad", out_grad, input.shape());
  *inputs_grad = inputs;
}

void SgdInferMeta(const MetaTensor& param, const MetaTensor& learning_rate, const MetaTensor& grad,
                  const MetaTensor& master_param, bool multi_precision, MetaTensor* param_out,
                  MetaTensor*) {
  if (master_param || multi_precision)
    throw NotImplementedError("master weights are not supported");
  if (learning_rate.numel() != 1) {
    throw ValueError("learning_rate must have one element, but has shape ", learning_rate.shape());
  }
  expect_shape("grad", grad, param.shape());
  expect_floating("grad", grad);
  *param_out = param;
}

}  // namespace opwright::infer_meta
