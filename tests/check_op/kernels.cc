#include <algorithm>
#include <atomic>
#include <cmath>
#include <mutex>
#include <vector>

#include "planted/declarations.h"

namespace planted {
namespace {

// Mistakes at the edges of any tensor. What is read goes unused, so only a guard can tell.
template <typename T>
void stray(const std::string& fault, const std::string& name, const Tensor& tensor) {
  volatile T* data = const_cast<T*>(tensor.data<T>());
  const int64_t count = tensor.numel();
  [[maybe_unused]] T seen;
  if (fault == "read after " + name) seen = data[count];
  if (fault == "read before " + name) seen = data[-1];
  if (fault == "write after " + name) data[count] = 0;
  if (fault == "write before " + name) data[-1] = 0;
  if (fault == "write far after " + name) data[count + 1000] = 0;
  if (fault == "write to " + name) data[4] = 0;
  if (fault == "rewrite " + name) data[4] = data[4];
}

}  // namespace

void infer_meta::SurveyInferMeta(const MetaTensorList& xs, MetaTensorList* copies,
                                 MetaTensor* signs, MetaTensor* top, MetaTensor* positions) {
  *copies = xs;
  *signs = MetaTensor(xs[0].shape(), DType::boolean);
  *top = MetaTensor({}, xs[0].dtype());
  *positions = MetaTensor(xs[0].shape(), DType::int64);
}

Tensor manual::scribble(const Tensor& x, int order) {
  if (order == 7 && x.place() == Place::cpu()) const_cast<double*>(x.data<double>())[1] = 9;
  return x.detach();
}

namespace kernels {

template <typename T>
void squared(const Context& ctx, const Tensor& x, const std::string& fault, double scale, int times,
             bool squares, Tensor* out) {
  const T* in = x.data<T>();
  T* result = out->data<T>();
  const int64_t count = x.numel();
  if (fault == "throws in int8" && sizeof(T) == 1) throw ValueError("not today");
  parallel_for(count - (fault == "skips last"), grain_for(1), [&](int64_t begin, int64_t end) {
    const int64_t shift = fault == "local index" ? begin : 0;
    for (int64_t i = fault == "from zero" ? 0 : begin; i < end; ++i) {
      result[i] = in[i - shift] * (squares ? in[i] : T(1)) * T(scale) * T(times);
    }
  });
  if (fault == "all NaN") ctx.fill(NAN, out);
  if (fault == "wrong in int32" && dtype_of<T> == DType::int32) result[4] += 1;
  if (fault == "wrong value") result[4] += T(0.001);
  if (fault == "ignores scale" && scale != 1) result[4] = in[4] * in[4];
  if (fault == "long" && count > 32) result[32] = 0;
  if (fault == "narrow" &&
      opwright::detail::vector_level == opwright::detail::VectorLevel::baseline)
    result[4] = 0;
  stray<T>(fault, "x", x);
  stray<T>(fault, "out", *out);
  const Tensor temporary = ctx.zeros(x.shape(), dtype_of<T>);
  stray<T>(fault, "temporary", temporary);
  if (fault == "reads fresh") result[4] += ctx.empty({1}, dtype_of<T>).template data<T>()[0];
}
OPWRIGHT_INSTANTIATE(squared);

template <typename T>
void squared_grad(const Context&, const Tensor& x, const Tensor& out_grad, const std::string& fault,
                  double scale, int times, bool squares, Tensor* x_grad) {
  if (fault == "default scale") scale = 1;
  if (fault == "default times") times = 1;
  if (fault == "default squares") squares = true;
  const double factor = fault == "not both" ? scale + times - 1 : scale * times;
  for (int64_t i = 0; i < x.numel() - (fault == "gradient skips last"); ++i) {
    x_grad->data<T>()[i] = out_grad.data<T>()[i] * (squares ? 2 * x.data<T>()[i] : 1) * factor;
  }
  if (fault == "gradient in float32" && sizeof(T) == 4) x_grad->data<T>()[4] = 0;
  stray<T>(fault, "saved", x);
  stray<T>(fault, "out_grad", out_grad);
  stray<T>(fault, "x_grad", *x_grad);
}
OPWRIGHT_INSTANTIATE(squared_grad);

template <typename T>
void weighted(const Context&, const Tensor& x, const Tensor& w, const std::string& fault,
              Tensor* out) {
  const int64_t columns = w.numel();
  std::vector<T> shared(columns);
  parallel_for(out->numel(), grain_for(columns), [&](int64_t begin, int64_t end) {
    std::vector<T> own(columns);
    T* products = (fault == "shared scratch" ? shared : own).data();
    for (int64_t row = begin; row < end; ++row) {
      const T* in = x.data<T>() + row * columns;
      for (int64_t i = 0; i < columns; ++i) products[i] = in[i] * w.data<T>()[i];
      T& sum = out->data<T>()[row];
      if (fault != "never zeroed") sum = 0;
      for (int64_t i = 0; i < columns; ++i) sum += products[i];
    }
  });
}
OPWRIGHT_INSTANTIATE(weighted);

template <typename T>
void weighted_grad(const Context& ctx, const Tensor& x, const Tensor& w, const Tensor& out_grad,
                   const std::string& fault, Tensor* x_grad, Tensor* w_grad) {
  const int64_t columns = w.numel(), rows = out_grad.numel();
  const T* incoming = out_grad.data<T>();
  for (int64_t i = 0; x_grad && i < x.numel(); ++i) {
    x_grad->data<T>()[i] = incoming[i / columns] * w.data<T>()[i % columns];
  }
  if (!w_grad) return;
  ctx.fill(0, w_grad);
  if (fault == "strays alone" && !x_grad) w_grad->data<T>()[columns] = 0;
  std::mutex mutex;
  const bool locks = fault != "no lock" && fault != "one part";
  parallel_for(rows, fault == "one part" ? rows : grain_for(columns),
               [&](int64_t begin, int64_t end) {
                 std::unique_lock lock(mutex, std::defer_lock);
                 if (locks) lock.lock();
                 for (int64_t i = begin * columns; i < end * columns; ++i) {
                   w_grad->data<T>()[i % columns] += incoming[i / columns] * x.data<T>()[i];
                 }
               });
}
OPWRIGHT_INSTANTIATE(weighted_grad);

template <typename T>
void survey(const Context& ctx, const TensorList& xs, const std::string& fault,
            const TensorPointers& copies, Tensor* signs, Tensor* top, Tensor* positions) {
  for (size_t i = 0; i < xs.size() - (fault == "skips member"); ++i) ctx.copy(xs[i], copies[i]);
  stray<T>(fault, "member", xs.back());
  stray<T>(fault, "copy", *copies.back());
  const T* in = xs[0].data<T>();
  T& largest = *top->data<T>();
  if (fault != "maximum of garbage") largest = -INFINITY;
  for (int64_t i = 0; i < xs[0].numel(); ++i) {
    if (fault != "only true" || in[i] > 0) signs->data<bool>()[i] = in[i] > 0;
    if (fault != "skips position" || i != 4) positions->data<int64_t>()[i] = i;
    largest = std::fmax(largest, in[i]);
  }
  // It counts the elements, to add nothing if none was lost.
  const bool is_shared = fault == "shared total";
  double count = 0;
  std::atomic<int64_t> safe_count = 0;
  parallel_for(xs[0].numel(), grain_for(1), [&](int64_t begin, int64_t end) {
    const Tensor scratch = ctx.empty({200}, DType::float64);
    if (is_shared) count += end - begin;
    safe_count += end - begin;
  });
  largest += (is_shared ? count : safe_count.load()) - xs[0].numel();
}
OPWRIGHT_INSTANTIATE(survey);

template <typename T>
void halved(const Context& ctx, const Tensor& x, const std::string& fault, Tensor* out) {
  if (fault == "throws in bfloat16" && x.dtype() == DType::bfloat16) x.data<float>();
  Tensor wide = ctx.empty(x.shape(), DType::float64);
  ctx.copy(x, &wide);
  for (int64_t i = 0; i < x.numel(); ++i) wide.data<double>()[i] /= 2;
  if (fault == "wrong in float16" && x.dtype() == DType::float16) wide.data<double>()[5] *= 1.02;
  if (fault == "wrong in int32" && x.dtype() == DType::int32) wide.data<double>()[5] += 1;
  ctx.copy(wide, out);
  if (fault == "strays in float16" && x.dtype() == DType::float16) out->data<T>()[x.numel()] = T{};
}
OPWRIGHT_INSTANTIATE(halved);

template <typename T>
void histogram(const Context& ctx, const Tensor& bins, const std::string& fault, Tensor* counts) {
  ctx.fill(0, counts);
  parallel_for(bins.numel(), grain_for(1), [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      T* count = counts->data<T>() + bins.data<T>()[i];
      if (fault != "no lock") {
        __atomic_fetch_add(count, 1, __ATOMIC_RELAXED);
      } else {
        ++*count;
      }
    }
  });
}
OPWRIGHT_INSTANTIATE(histogram);

}  // namespace kernels
}  // namespace planted
