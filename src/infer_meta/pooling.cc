#include <climits>

#include "ops/sliding_windows/sliding.h"
#include "opwright/op/max_pool2d_with_index.h"
#include "opwright/op/pool2d.h"

namespace opwright::infer_meta {

using namespace support;

void Pool2DInferMeta(const MetaTensor& x, const IntArray& kernel_size, const IntArray& strides,
                     const IntArray& paddings, bool ceil_mode, bool exclusive,
                     const std::string& data_format, const std::string& pooling_type,
                     bool global_pooling, bool adaptive, const std::string& padding_algorithm,
                     MetaTensor* out) {
  const Pooling pooling =
      read_pooling(x.shape(), kernel_size, strides, paddings, ceil_mode, exclusive, data_format,
                   pooling_type, global_pooling, adaptive, padding_algorithm);
  *out = MetaTensor(pooling.out.shape(), x.dtype());
}

void MaxPoolWithIndexInferMeta(const MetaTensor& x, const IntArray& kernel_size,
                               const IntArray& strides, const IntArray& paddings,
                               bool global_pooling, bool adaptive, bool ceil_mode, MetaTensor* out,
                               MetaTensor* mask) {
  const Pooling pooling = read_indexed_pooling(x.shape(), kernel_size, strides, paddings,
                                               global_pooling, adaptive, ceil_mode);
  if (pooling.in.height * pooling.in.width > INT_MAX) {
    throw ValueError("an int32 mask cannot index the planes of x, which has shape ", x.shape());
  }
  *out = MetaTensor(pooling.out.shape(), x.dtype());
  *mask = MetaTensor(out->shape(), DType::int32);
}

void MaxPoolWithIndexGradInferMeta(const MetaTensor& x, const MetaTensor& mask,
                                   MetaTensor* x_grad) {
  expect_floating("x", x);
  expect_indices("mask", mask);
  *x_grad = x;
}

}  // namespace opwright::infer_meta
