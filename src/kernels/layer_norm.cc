#include "opwright/op/layer_norm.h"

#include <cmath>

#include "support/paired_sums.h"

namespace opwright::kernels {
namespace {

using namespace support;

// An absent scale or bias becomes a row that changes nothing, so that one loop serves every case.
template <typename T>
Tensor or_filled(const Context& ctx, const Tensor& given, int64_t length, int value) {
  if (given) return given;
  Tensor row = ctx.empty({length}, dtype_of<T>);
  ctx.fill(value, &row);
  return row;
}

template <typename T>
[[gnu::always_inline]] inline T inverse_deviation(T variance, double epsilon) {
  return 1 / std::sqrt(variance + static_cast<T>(epsilon));
}

// The gradient of scale or of bias. Each block of rows adds into a row of its own.
template <typename T>
class ColumnSums {
 public:
  ColumnSums(const Context& ctx, Tensor* total, int64_t blocks) : total_(total) {
    if (total) partial_ = ctx.empty({blocks, total->numel()}, dtype_of<T>);
  }

  // Null if this gradient is not wanted.
  T* start_block(int64_t block) {
    if (!total_) return nullptr;
    T* row = partial_.data<T>() + block * total_->numel();
    std::fill_n(row, total_->numel(), T{0});
    return row;
  }

  void finish(const Context& ctx) {
    if (!total_) return;
    Tensor flat = ctx.reshape(*total_, {total_->numel()});
    ctx.sum_to(partial_, &flat);
  }

 private:
  Tensor* total_;
  Tensor partial_;
};

}  // namespace

template <typename T>
void layer_norm(const Context& ctx, const Tensor& x, const Tensor& scale, const Tensor& bias,
                double epsilon, Tensor* out, Tensor* mean, Tensor* variance) {
  const int64_t rows = mean->numel();
  if (rows == 0) return;
  const int64_t length = x.numel() / rows;
  const Tensor scales = or_filled<T>(ctx, scale, length, 1);
  const Tensor biases = or_filled<T>(ctx, bias, length, 0);
  const T* inputs = x.data<T>();
  const T* w = scales.data<T>();
  const T* b = biases.data<T>();
  T* outputs = out->data<T>();
  T* means = mean->data<T>();
  T* variances = variance->data<T>();
  const double share = 1.0 / std::max<int64_t>(length, 1);
  const auto run_batch = [=](int64_t first, int64_t last) {
    for (int64_t row = first; row < last; ++row) {
      const auto value = [=](int64_t i) { return Paired<T>{inputs[row * length + i], 0}; };
      means[row] = paired_sums<T>(length, value).first * share;
    }
    for (int64_t row = first; row < last; ++row) {
      const T* from = inputs + row * length;
      const T guess = means[row];
      const Paired<double> sums = paired_sums<T>(length, [=](int64_t i) {
        return Paired<T>{from[i] - guess, (from[i] - guess) * (from[i] - guess)};
      });
      const Paired<double> moments = moments_about(guess, sums, length);
      means[row] = moments.first;
      variances[row] = moments.second;
    }
    for (int64_t row = first; row < last; ++row) {
      const T* from = inputs + row * length;
      T* to = outputs + row * length;
      const T center = means[row];
      const T factor = inverse_deviation(variances[row], epsilon);
      OPWRIGHT_INDEPENDENT
      for (int64_t i = 0; i < length; ++i) to[i] = (from[i] - center) * factor * w[i] + b[i];
    }
  };
  // Each step waits for the one before, so short rows take a step together.
  const int64_t batch = std::max<int64_t>(1, 1024 / (length + 1));
  parallel_for(rows, grain_for(length), [&](int64_t begin, int64_t end) {
    vectorized([=] {
      for (int64_t row = begin; row < end; row += batch) run_batch(row, std::min(end, row + batch));
    });
  });
}
OPWRIGHT_INSTANTIATE(layer_norm);

template <typename T>
void layer_norm_grad(const Context& ctx, const Tensor& x, const Tensor& scale, const Tensor& mean,
                     const Tensor& variance, const Tensor& out_grad, double epsilon, Tensor* x_grad,
                     Tensor* scale_grad, Tensor* bias_grad) {
  if (x.numel() == 0) {
    if (scale_grad) ctx.fill(0, scale_grad);
    if (bias_grad) ctx.fill(0, bias_grad);
    return;
  }
  const int64_t rows = mean.numel();
  const int64_t length = x.numel() / rows;
  // The blocks follow from the shape alone, so the sums do not depend on the thread count.
  const int64_t block_rows = std::clamp<int64_t>(rows / 16, 16, 128);
  const int64_t blocks = (rows + block_rows - 1) / block_rows;
  ColumnSums<T> scale_sums(ctx, scale_grad, blocks);
  ColumnSums<T> bias_sums(ctx, bias_grad, blocks);
  const Tensor scales = or_filled<T>(ctx, scale, length, 1);
  const T* inputs = x.data<T>();
  const T* incoming = out_grad.data<T>();
  const T* w = scales.data<T>();
  const T* means = mean.data<T>();
  const T* variances = variance.data<T>();
  T* results = x_grad ? x_grad->data<T>() : nullptr;
  const double share = 1.0 / length;
  const auto run_block = [=](int64_t first, T* dw, T* db) {
    for (int64_t row = first; row < std::min(rows, first + block_rows); ++row) {
      const T* from = inputs + row * length;
      const T* g = incoming + row * length;
      const T center = means[row];
      const T factor = inverse_deviation(variances[row], epsilon);
      const auto normalized = [=](int64_t i) { return (from[i] - center) * factor; };
      if (results) {
        const Paired<double> sums = paired_sums<T>(
            length, [=](int64_t i) { return Paired<T>{g[i] * w[i], g[i] * w[i] * normalized(i)}; });
        const T shift = sums.first * share;
        const T slope = sums.second * share;
        T* dx = results + row * length;
        const auto gradient = [=](int64_t i) {
          return (g[i] * w[i] - shift - normalized(i) * slope) * factor;
        };
        // The usual case takes one pass.
        if (dw && db) {
          OPWRIGHT_INDEPENDENT
          for (int64_t i = 0; i < length; ++i) {
            const T each = g[i], unit = normalized(i);
            dx[i] = gradient(i);
            dw[i] += each * unit;
            db[i] += each;
          }
          continue;
        }
        OPWRIGHT_INDEPENDENT
        for (int64_t i = 0; i < length; ++i) dx[i] = gradient(i);
      }
      if (dw) {
        OPWRIGHT_INDEPENDENT
        for (int64_t i = 0; i < length; ++i) dw[i] += g[i] * normalized(i);
      }
      if (db) {
        OPWRIGHT_INDEPENDENT
        for (int64_t i = 0; i < length; ++i) db[i] += g[i];
      }
    }
  };
  parallel_for(blocks, grain_for(block_rows * length), [&](int64_t begin, int64_t end) {
    for (int64_t block = begin; block < end; ++block) {
      T* dw = scale_sums.start_block(block);
      T* db = bias_sums.start_block(block);
      vectorized([=] { run_block(block * block_rows, dw, db); });
    }
  });
  scale_sums.finish(ctx);
  bias_sums.finish(ctx);
}
OPWRIGHT_INSTANTIATE(layer_norm_grad);

}  // namespace opwright::kernels
