#include "opwright/op/addmm.h"

#include "ops/linalg/matrices.h"

namespace opwright::kernels {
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

using support::add_product;
using support::transposed;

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

}  // namespace opwright::kernels
