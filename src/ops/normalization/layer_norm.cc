#include "opwright/op/layer_norm.h"

#include "ops/normalization/layer_norm_rows.h"

namespace opwright::kernels {

using namespace support;

template <typename T>
void layer_norm(const Context& ctx, const Tensor& x, const Tensor& scale, const Tensor& bias,
                double epsilon, Tensor* out, Tensor* mean, Tensor* variance) {
  const int64_t rows = mean->numel();
  if (rows == 0) return;
  const int64_t length = x.numel() / rows;
  const Tensor scales = or_filled<T>(ctx, scale, length, 1);
  const Tensor biases = or_filled<T>(ctx, bias, length, 0);
  const RowNorm<T> norm{scales.data<T>(), length, epsilon};
  const T* inputs = x.data<T>();
  const T* b = biases.data<T>();
  T* outputs = out->data<T>();
  T* means = mean->data<T>();
  T* variances = variance->data<T>();
  const int64_t batch = norm.batch();
  parallel_for(rows, grain_for(length), [=](int64_t begin, int64_t end) {
    vectorized([=] {
      for (int64_t row = begin; row < end; row += batch) {
        norm.forward(std::min(batch, end - row), inputs + row * length, b, outputs + row * length,
                     means + row, variances + row);
      }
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
  const int64_t length = x.numel() / mean.numel();
  const RowBlocks blocks(mean.numel(), length);
  ColumnSums<T> scale_sums(ctx, scale_grad, blocks);
  ColumnSums<T> bias_sums(ctx, bias_grad, blocks);
  const Tensor scales = or_filled<T>(ctx, scale, length, 1);
  const RowNorm<T> norm{scales.data<T>(), length, epsilon};
  const T* inputs = x.data<T>();
  const T* incoming = out_grad.data<T>();
  const T* means = mean.data<T>();
  const T* variances = variance.data<T>();
  T* results = x_grad ? x_grad->data<T>() : nullptr;
  blocks.for_each([&](int64_t block, int64_t begin, int64_t end) {
    T* dw = scale_sums.start_block(block);
    T* db = bias_sums.start_block(block);
    vectorized([=] {
      for (int64_t row = begin; row < end; ++row) {
        const int64_t at = row * length;
        norm.backward(inputs + at, means[row], variances[row], incoming + at,
                      results ? results + at : nullptr, dw, db);
      }
    });
  });
  scale_sums.finish(ctx);
  bias_sums.finish(ctx);
}
OPWRIGHT_INSTANTIATE(layer_norm_grad);

}  // namespace opwright::kernels
