#include "ops/common/op.h"
#include "ops/common/window.h"

namespace opwright {

void infer_meta::StridedSliceInferMeta(In x, const IntArray& axes, const IntArray& starts,
                                       const IntArray& ends, const IntArray& strides, Out out) {
  *out = MetaTensor(sliced(x.shape(), axes, starts, ends, strides).shape, x.dtype());
}

namespace kernels {

template <typename T>
void strided_slice(const Context&, const Tensor& x, const IntArray& axes, const IntArray& starts,
                   const IntArray& ends, const IntArray& strides, Tensor* out) {
  *out = sliced(x.shape(), axes, starts, ends, strides).of(x);
}
OPWRIGHT_INSTANTIATE(strided_slice);

template <typename T>
void strided_slice_grad(const Context& ctx, const Tensor& out_grad, const IntArray& axes,
                        const IntArray& starts, const IntArray& ends, const IntArray& strides,
                        Tensor* x_grad) {
  place_in(ctx, out_grad, sliced(x_grad->shape(), axes, starts, ends, strides), 0, x_grad);
}
OPWRIGHT_INSTANTIATE(strided_slice_grad);

}  // namespace kernels

void composite::strided_slice_grad(const Tensor& x, const Tensor& out_grad, const IntArray& axes,
                                   const IntArray& starts, const IntArray& ends,
                                   const IntArray& strides, Tensor* x_grad) {
  const Tensor zeros = ops::expand(constant(0, out_grad), x.shape());
  *x_grad = ops::set_value_with_tensor(zeros, out_grad, starts, ends, strides, axes, {}, {});
}

}  // namespace opwright
