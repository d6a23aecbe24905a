#include "ops/common/matrices.h"
#include "ops/common/op.h"

namespace opwright {

void infer_meta::AddmmInferMeta(In input, In x, In y, double beta, double alpha, Out out) {
  expect_floating("input", input);
  expect_floating("x", x);
  expect_floating("y", y);
  if (x.rank() != 2 || y.rank() != 2 || x.dim(1) != y.dim(0)) {
    throw ValueError("x and y must have shapes [m, k] and [k, n], but have ", x.shape(), " and ",
                     y.shape());
  }
  const Shape shape{x.dim(0), y.dim(1)};
  if (!broadcasts_to(input.shape(), shape)) {
    throw ValueError("input must broadcast to ", shape, ", but has shape ", input.shape());
  }
  *out = MetaTensor(shape, promote(input.dtype(), promote(x.dtype(), y.dtype())));
  expect_factor("beta", beta, out->dtype());
  expect_factor("alpha", alpha, out->dtype());
}

namespace kernels {
namespace {

template <typename T>
void multiply_by(T factor, Tensor* tensor) {
  if (factor == 1) return;
  T* values = tensor->data<T>();
  parallel_for(tensor->numel(), grain_for(1), [=](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) values[i] *= factor;
  });
}

}  // namespace

template <typename T>
void addmm(const Context& ctx, const Tensor& input, const Tensor& x, const Tensor& y, double beta,
           double alpha, Tensor* out) {
  if (beta != 0) ctx.copy(input, out);
  add_product<T>(ctx, alpha, x, y, beta, out);
}
OPWRIGHT_INSTANTIATE(addmm);

template <typename T>
void addmm_grad(const Context& ctx, const Tensor& x, const Tensor& y, const Tensor& out_grad,
                double alpha, double beta, Tensor* input_grad, Tensor* x_grad, Tensor* y_grad) {
  if (input_grad) {
    ctx.sum_to(ctx.contiguous(out_grad), input_grad);
    multiply_by<T>(beta, input_grad);
  }
  if (x_grad) add_product<T>(ctx, alpha, out_grad, transposed(y), 0, x_grad);
  if (y_grad) add_product<T>(ctx, alpha, transposed(x), out_grad, 0, y_grad);
}
OPWRIGHT_INSTANTIATE(addmm_grad);

}  // namespace kernels

void composite::addmm_grad(const Tensor& input, const Tensor& x, const Tensor& y,
                           const Tensor& out_grad, double alpha, double beta, Tensor* input_grad,
                           Tensor* x_grad, Tensor* y_grad) {
  if (input_grad) *input_grad = sum_to(out_grad, input.shape()) * beta;
  if (x_grad) *x_grad = ops::matmul(out_grad, y, false, true) * alpha;
  if (y_grad) *y_grad = ops::matmul(x, out_grad, true, false) * alpha;
}

}  // namespace opwright
