#include <cmath>
#include <vector>

#include "norms/op/rms_norm.h"

namespace norms::kernels {
namespace {

// The mean of term(0) ... term(length - 1), summed in double.
template <typename Term>
double mean_of(int64_t length, Term term) {
  double sum = 0;
#pragma omp simd reduction(+ : sum)
  for (int64_t i = 0; i < length; ++i) sum += term(i);
  return sum / length;
}

template <typename T>
double inverse_rms(const T* row, int64_t length, double epsilon) {
  return 1 / std::sqrt(mean_of(length, [=](int64_t i) { return 1.0 * row[i] * row[i]; }) + epsilon);
}

}  // namespace

template <typename T>
void rms_norm(const Context&, const Tensor& x, const Tensor& weight, double epsilon, Tensor* out) {
  const int64_t length = weight.numel();
  if (length == 0) return;
  const T *xs = x.data<T>(), *w = weight.data<T>();
  T* ys = out->data<T>();
  parallel_for(x.numel() / length, grain_for(length), [=](int64_t begin, int64_t end) {
    vectorized([=] {
      for (int64_t at = begin * length; at < end * length; at += length) {
        const T scale = inverse_rms(xs + at, length, epsilon);
        for (int64_t i = 0; i < length; ++i) ys[at + i] = xs[at + i] * scale * w[i];
      }
    });
  });
}
OPWRIGHT_INSTANTIATE(rms_norm);

// A gradient that nobody wants is a null pointer.
template <typename T>
void rms_norm_grad(const Context&, const Tensor& x, const Tensor& weight, const Tensor& out_grad,
                   double epsilon, Tensor* x_grad, Tensor* weight_grad) {
  const int64_t length = weight.numel();
  const T *w = weight.data<T>(), *row = x.data<T>(), *g = out_grad.data<T>();
  std::vector<double> totals(weight_grad ? length : 0);
  for (int64_t at = 0; at < x.numel(); at += length, row += length, g += length) {
    const double scale = inverse_rms(row, length, epsilon);
    if (x_grad) {
      T* dx = x_grad->data<T>() + at;
      const double pull =
          scale * scale * mean_of(length, [=](int64_t i) { return 1.0 * g[i] * w[i] * row[i]; });
      for (int64_t i = 0; i < length; ++i) dx[i] = scale * (g[i] * w[i] - row[i] * pull);
    }
    for (size_t i = 0; i < totals.size(); ++i) totals[i] += scale * g[i] * row[i];
  }
  for (size_t i = 0; i < totals.size(); ++i) weight_grad->data<T>()[i] = totals[i];
}
OPWRIGHT_INSTANTIATE(rms_norm_grad);

}  // namespace norms::kernels
