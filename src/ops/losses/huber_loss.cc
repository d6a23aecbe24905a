#include "ops/common/op.h"

void opwright::composite::huber_loss_through_residual(const Tensor& residual_grad,
                                                      Tensor* input_grad, Tensor* label_grad) {
  if (input_grad) *input_grad = -residual_grad;
  if (label_grad) *label_grad = residual_grad;
}
