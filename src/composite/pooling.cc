#include "ops/sliding_windows/sliding.h"
#include "opwright/dygraph_functions.h"
#include "opwright/op/max_pool2d_with_index.h"
#include "opwright/op/pool2d.h"

namespace opwright::composite {
namespace {

// Images in NCHW, with one row for each plane.
Shape as_rows(const Shape& images) { return {images[0] * images[1], images[2] * images[3]}; }
Tensor as_rows(const Tensor& images) { return ops::reshape(images, as_rows(images.shape())); }

}  // namespace

// A mean is linear, and so is the choice of the elements at which x is largest.
void pool2d_double_grad(const Tensor& x, const Tensor& grad_x_grad, const IntArray& kernel_size,
                        const IntArray& strides, const IntArray& paddings, bool ceil_mode,
                        bool exclusive, const std::string& data_format,
                        const std::string& pooling_type, bool global_pooling, bool adaptive,
                        const std::string& padding_algorithm, Tensor* grad_out_grad) {
  const support::Pooling pooling =
      support::read_pooling(x.shape(), kernel_size, strides, paddings, ceil_mode, exclusive,
                            data_format, pooling_type, global_pooling, adaptive, padding_algorithm);
  if (pooling.result != support::Pooled::largest) {
    *grad_out_grad =
        ops::pool2d(grad_x_grad, kernel_size, strides, paddings, ceil_mode, exclusive, data_format,
                    pooling_type, global_pooling, adaptive, padding_algorithm);
    return;
  }
  const auto channels_first = [&](const Tensor& images) {
    return pooling.in.channels_last ? ops::transpose(images, {0, 3, 1, 2}) : images;
  };
  const IntArray sides = {pooling.rows.pad_before, pooling.rows.pad_after,
                          pooling.columns.pad_before, pooling.columns.pad_after};
  const Tensor mask = std::get<1>(ops::max_pool2d_with_index(
      channels_first(x), kernel_size, strides, sides, global_pooling, adaptive, ceil_mode));
  const Tensor rows = ops::take_along_axis(as_rows(channels_first(grad_x_grad)), as_rows(mask), 1);
  const Tensor chosen = ops::reshape(rows, mask.shape());
  *grad_out_grad = pooling.in.channels_last ? ops::transpose(chosen, {0, 2, 3, 1}) : chosen;
}

void max_pool2d_with_index_grad(const Tensor& x, const Tensor& mask, const Tensor& out_grad,
                                const IntArray&, const IntArray&, const IntArray&, bool, bool, bool,
                                Tensor* x_grad) {
  const Tensor zeros = ops::full(as_rows(x.shape()), 0, out_grad.dtype(), out_grad.place());
  const Tensor rows = ops::put_along_axis(zeros, as_rows(mask), as_rows(out_grad), 1, "add");
  *x_grad = ops::reshape(rows, x.shape());
}

}  // namespace opwright::composite
