#include "ops/sliding_windows/sliding.h"
#include "opwright/op/conv2d.h"

namespace opwright::infer_meta {

void ConvInferMeta(const MetaTensor& input, const MetaTensor& filter, const IntArray& strides,
                   const IntArray& paddings, const std::string& padding_algorithm,
                   const IntArray& dilations, int groups, const std::string& data_format,
                   MetaTensor* out) {
  if (is_floating(input.dtype()) != is_floating(filter.dtype())) {
    expect_floating("input", input);
    expect_floating("filter", filter);
  }
  const support::Sliding sliding =
      support::read_convolution(input.shape(), filter.shape(), strides, paddings, padding_algorithm,
                                dilations, groups, data_format);
  *out = MetaTensor(sliding.out.shape(), promote(input.dtype(), filter.dtype()));
}

void ConvGradInferMeta(const MetaTensor& input, const MetaTensor& filter, MetaTensor* input_grad,
                       MetaTensor* filter_grad) {
  expect_floating("input", input);
  expect_floating("filter", filter);
  *input_grad = input;
  *filter_grad = filter;
}

}  // namespace opwright::infer_meta
