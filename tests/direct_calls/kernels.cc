#include "direct/backward_api.h"
#include "direct/declarations.h"
#include "opwright/operators.h"

namespace direct::infer_meta {

void RepeatInferMeta(const MetaTensor& x, int times, MetaTensor* out) {
  *out = MetaTensor({x.numel() * times}, x.dtype());
}

void DeferredInferMeta(const MetaTensor& x, MetaTensor* out) {
  *out = MetaTensor::deferred(x.dtype());
}

void FoldInferMeta(const MetaTensor& x, const MetaTensor& out_grad, MetaTensor* x_grad) {
  if (out_grad.numel() % x.numel() != 0) throw ValueError("out_grad must hold whole copies");
  *x_grad = x;
}

}  // namespace direct::infer_meta

namespace direct::kernels {

template <typename T>
void fill_with_copies(const Context&, const Tensor& x, Tensor* out) {
  for (int64_t i = 0; i < out->numel(); ++i) out->data<T>()[i] = x.data<T>()[i % x.numel()];
}
OPWRIGHT_INSTANTIATE(fill_with_copies);

template <typename T>
void repeat(const Context& ctx, const Tensor& x, int times, Tensor* out) {
  if (!*out) *out = ctx.empty({x.numel() * times}, x.dtype());
  fill_with_copies<T>(ctx, x, out);
}
OPWRIGHT_INSTANTIATE(repeat);

template <typename T>
void fold(const Context&, const Tensor& x, const Tensor& out_grad, Tensor* x_grad) {
  for (int64_t i = 0; i < x.numel(); ++i) {
    T sum = 0;
    for (int64_t j = i; j < out_grad.numel(); j += x.numel()) sum += out_grad.data<T>()[j];
    x_grad->data<T>()[i] = sum;
  }
}
OPWRIGHT_INSTANTIATE(fold);

template <typename T>
void weigh(const Context&, const Tensor& a, const Tensor& b, Tensor* out) {
  for (int64_t i = 0; i < out->numel(); ++i) out->data<T>()[i] = a.data<T>()[i] * b.data<T>()[i];
}
OPWRIGHT_INSTANTIATE(weigh);

}  // namespace direct::kernels

namespace direct::manual {

Tensor first_impl(const TensorList& x) { return x.at(0) * 1; }

void first_grad_impl(const Tensor& out_grad, const TensorPointers& x_grad) {
  for (size_t i = 0; i < x_grad.size(); ++i) {
    if (x_grad[i]) *x_grad[i] = out_grad * (i == 0 ? 1 : 0);
  }
}

TensorList same_grad_impl(const TensorList& tensors) {
  TensorList copies;
  for (const Tensor& each : tensors) copies.push_back(each * 1);
  return copies;
}

std::tuple<Tensor, TensorList> same_impl(const TensorList& x) {
  return {first_impl(x), same_grad_impl(x)};
}

Tensor call_from_cpp_impl(const Tensor& x, const Tensor& gradient) {
  return api::repeat_grad(x, gradient);
}

}  // namespace direct::manual
