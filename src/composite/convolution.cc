#include "opwright/dygraph_functions.h"
#include "opwright/dygraph_grad_functions.h"
#include "opwright/op/conv2d.h"
#include "opwright/operators.h"

namespace opwright::composite {

// A convolution is linear in each operand, so every order is made of itself and its first gradient.
void conv2d_grad_grad(const Tensor& input, const Tensor& filter, const Tensor& grad_out,
                      const Tensor& grad_input_grad, const Tensor& grad_filter_grad,
                      const IntArray& strides, const IntArray& paddings,
                      const std::string& padding_algorithm, const IntArray& dilations, int groups,
                      const std::string& data_format, Tensor* input_grad, Tensor* filter_grad,
                      Tensor* grad_out_grad) {
  const auto convolve = [&](const Tensor& images, const Tensor& weights) {
    return ops::conv2d(images, weights, strides, paddings, padding_algorithm, dilations, groups,
                       data_format);
  };
  // Each operand's gradient depends on the other operand, and on its own only for the shape.
  ops::conv2d_grad(grad_input_grad ? grad_input_grad : input.detach(),
                   grad_filter_grad ? grad_filter_grad : filter.detach(), grad_out, strides,
                   paddings, padding_algorithm, dilations, groups, data_format,
                   grad_filter_grad ? input_grad : nullptr,
                   grad_input_grad ? filter_grad : nullptr);
  if (grad_out_grad && grad_input_grad) *grad_out_grad = convolve(grad_input_grad, filter);
  if (grad_out_grad && grad_filter_grad) {
    const Tensor term = convolve(input, grad_filter_grad);
    *grad_out_grad = grad_input_grad ? *grad_out_grad + term : term;
  }

  const auto zeros_unless_set = [](Tensor* gradient, const Tensor& like) {
    if (gradient && !*gradient) *gradient = ops::full(like.shape(), 0, like.dtype(), like.place());
  };
  zeros_unless_set(input_grad, input);
  zeros_unless_set(filter_grad, filter);
  zeros_unless_set(grad_out_grad, grad_out);
}

}  // namespace opwright::composite
