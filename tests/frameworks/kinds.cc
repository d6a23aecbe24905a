#include "kinds/declarations.h"

namespace kinds::infer_meta {

void TotalInferMeta(const MetaTensor& x, MetaTensor* out) { *out = MetaTensor({}, x.dtype()); }

}  // namespace kinds::infer_meta

namespace kinds::kernels {

template <typename T>
void cube(const Context&, const Tensor& x, double k, Tensor* out) {
  const T* values = x.data<T>();
  for (int64_t i = 0; i < x.numel(); ++i) out->data<T>()[i] = k * values[i] * values[i] * values[i];
}
OPWRIGHT_INSTANTIATE(cube);

template <typename T>
void row_squares(const Context&, const Tensor& x, Tensor* out) {
  const T* value = x.data<T>();
  for (int64_t row = 0; row < out->numel(); ++row) {
    T total = 0;
    for (int64_t i = 0; i < x.numel() / out->numel(); ++i, ++value) total += *value * *value;
    out->data<T>()[row] = total;
  }
}
OPWRIGHT_INSTANTIATE(row_squares);

template <typename T>
void all_squares(const Context& context, const Tensor& x, Tensor* out) {
  row_squares<T>(context, x, out);
}
OPWRIGHT_INSTANTIATE(all_squares);

template <typename T>
void once_grad(const Context&, const Tensor& x, const Tensor& out_grad, Tensor* x_grad) {
  for (int64_t i = 0; i < x.numel(); ++i) {
    x_grad->data<T>()[i] = 2 * x.data<T>()[i] * out_grad.data<T>()[i];
  }
}
OPWRIGHT_INSTANTIATE(once_grad);

template <typename T>
void tally(const Context&, const Tensor& x, Tensor& total, Tensor* out) {
  for (int64_t i = 0; i < x.numel(); ++i) out->data<T>()[i] = *total.data<T>() += x.data<T>()[i];
}
OPWRIGHT_INSTANTIATE(tally);

}  // namespace kinds::kernels
