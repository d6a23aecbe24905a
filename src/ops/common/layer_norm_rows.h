// Layer normalisation of rows, and its gradient, for use inside vectorized().
#pragma once

#include <cmath>

#include "ops/common/column_sums.h"
#include "ops/common/rows.h"
#include "ops/common/wide_norm.h"

namespace opwright::support {

// An absent scale or bias becomes a row that changes nothing, so that one loop serves every case.
template <typename T>
Tensor or_filled(const Context& ctx, const Tensor& given, int64_t length, int value) {
  if (given) return given;
  Tensor row = ctx.empty({length}, dtype_of<T>);
  ctx.fill(value, &row);
  return row;
}

template <typename T>
struct RowNorm {
  // Each step of forward() waits for the one before, so short rows go through it together.
  int64_t batch() const { return std::max<int64_t>(1, 1024 / (length + 1)); }

  [[gnu::always_inline]] void forward(int64_t rows, const T* x, const T* bias, T* out, T* means,
                                      T* variances) const {
    const int64_t span = rows * length;
    for (int64_t row = 0; row < rows; ++row) {
      const T* from = x + row * length;
      const auto value = [=](int64_t i) { return from[i]; };
      means[row] = sum_of<T>(length, value) * share;
    }
    for (int64_t row = 0; row < rows; ++row) {
      const T* from = x + row * length;
      const T guess = means[row];
      const auto distance = [=](int64_t i) {
        return Paired<T>{from[i] - guess, (from[i] - guess) * (from[i] - guess)};
      };
      const auto ahead = [=](int64_t i, int64_t count) { prefetch(from, span + i, count); };
      const Paired<double> sums = paired_sums<T>(length, distance, ahead);
      const Paired<double> moments = moments_about(guess, sums, length);
      means[row] = moments.first;
      variances[row] = moments.second;
    }
    const T* w = scale;
    for (int64_t row = 0; row < rows; ++row) {
      const T* from = x + row * length;
      T* to = out + row * length;
      const T center = means[row];
      const T factor = inverse_deviation(variances[row]);
      if (!NormLimits<T>::hold(center, factor)) {
        wide_forward(*this, from, bias, to, means + row, variances + row);
        continue;
      }
      const auto ahead = [=](int64_t i, int64_t count) { prefetch(to, span + i, count); };
      sweep(length, ahead,
            [=](int64_t i) { to[i] = (from[i] - center) * factor * w[i] + bias[i]; });
    }
  }

  // For one row. Writes dx, and adds to scale_sums and bias_sums. Any of them may be null.
  [[gnu::always_inline]] void backward(const T* x, T mean, T variance, const T* g, T* dx,
                                       T* scale_sums, T* bias_sums) const {
    const T* w = scale;
    const T factor = inverse_deviation(variance);
    if (!NormLimits<T>::hold(mean, factor))
      return wide_backward(*this, x, g, dx, scale_sums, bias_sums);
    const auto normalized = [=](int64_t i) { return (x[i] - mean) * factor; };
    if (dx) {
      const int64_t next = length;
      const Paired<double> sums = paired_sums<T>(
          length, [=](int64_t i) { return Paired<T>{g[i] * w[i], g[i] * w[i] * normalized(i)}; },
          [=](int64_t i, int64_t count) { prefetch(dx, i, count); });
      const T shift = sums.first * share;
      const T slope = sums.second * share;
      const auto gradient = [=](int64_t i) {
        return (g[i] * w[i] - shift - normalized(i) * slope) * factor;
      };
      // The usual case takes one pass.
      if (scale_sums && bias_sums) {
        const auto ahead = [=](int64_t i, int64_t count) {
          prefetch(x, next + i, count);
          prefetch(g, next + i, count);
        };
        sweep(length, ahead, [=](int64_t i) {
          const T each = g[i], unit = normalized(i);
          dx[i] = gradient(i);
          scale_sums[i] += each * unit;
          bias_sums[i] += each;
        });
        return;
      }
      OPWRIGHT_INDEPENDENT
      for (int64_t i = 0; i < length; ++i) dx[i] = gradient(i);
    }
    if (scale_sums) {
      OPWRIGHT_INDEPENDENT
      for (int64_t i = 0; i < length; ++i) scale_sums[i] += g[i] * normalized(i);
    }
    add_row(g, length, bias_sums);
  }

  [[gnu::always_inline]] T inverse_deviation(T variance) const {
    return 1 / std::sqrt(variance + static_cast<T>(epsilon));
  }

  // These take `self` by value, so that the usual loops can keep its members in registers.
  [[gnu::noinline]] static void wide_forward(RowNorm self, const T* x, const T* bias, T* out,
                                             T* mean, T* variance) {
    const WideNorm<T> norm(x, {0, self.length, 1, self.length}, self.epsilon);
    *mean = norm.mean();
    *variance = norm.variance;
    for (int64_t i = 0; i < self.length; ++i) out[i] = norm.normalized(i) * self.scale[i] + bias[i];
  }

  [[gnu::noinline]] static void wide_backward(RowNorm self, const T* x, const T* g, T* dx,
                                              T* scale_sums, T* bias_sums) {
    const WideNorm<T> norm(x, {0, self.length, 1, self.length}, self.epsilon);
    if (dx) norm.backward([&](int64_t i) { return g[i] * self.scale[i]; }, dx);
    for (int64_t i = 0; scale_sums && i < self.length; ++i)
      scale_sums[i] += g[i] * norm.normalized(i);
    add_row(g, self.length, bias_sums);
  }

  const T* scale;
  int64_t length;
  double epsilon;
  double share = 1.0 / std::max<int64_t>(length, 1);
};

}  // namespace opwright::support
