#include "myops/declarations.h"
#include "myops/dygraph_grad_functions.h"

namespace myops {
namespace kernels {

template <typename T>
void product(const Context&, const Tensor& x, const Tensor& y, const std::string&, Tensor* out) {
  for (int64_t i = 0; i < x.numel(); ++i) out->data<T>()[i] = x.data<T>()[i] * y.data<T>()[i];
}
OPWRIGHT_INSTANTIATE(product);

template <typename T>
void product_grad(const Context& ctx, const Tensor& x, const Tensor& y, const Tensor& out_grad,
                  const std::string& fault, Tensor* x_grad, Tensor* y_grad) {
  if (fault == "reads") x.data<T>();
  if (x_grad) product<T>(ctx, y, out_grad, fault, x_grad);
  const bool adds = ctx.accumulates(y_grad) && fault != "overwrites";
  for (int64_t i = 0; y_grad && i < x.numel(); ++i) {
    T& total = y_grad->data<T>()[i];
    total = x.data<T>()[i] * out_grad.data<T>()[i] + (adds ? total : 0);
  }
}
OPWRIGHT_INSTANTIATE(product_grad);

}  // namespace kernels

void composite::through_b(const Tensor& b_grad, Tensor* x_grad) {
  *x_grad = ops::twice_grad(b_grad);
}

}  // namespace myops
