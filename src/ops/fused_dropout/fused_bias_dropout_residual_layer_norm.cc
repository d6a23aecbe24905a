#include "ops/random/dropout.h"
#include "ops/random/dropout_mask.h"
#include "ops/normalization/layer_norm_rows.h"
#include "opwright/op/fused_bias_dropout_residual_layer_norm.h"
#include "opwright/op/fused_dropout_add.h"

namespace opwright::kernels {

using namespace support;

template <typename T>
void fused_dropout_add(const Context&, const Tensor& x, const Tensor& y, const Tensor& seed_tensor,
                       Scalar p, bool is_test, const std::string& mode, int seed, bool fix_seed,
                       Tensor* out, Tensor* seed_offset) {
  int64_t* state = seed_offset->data<int64_t>();
  state[0] = is_test ? 0 : dropout_seed(seed_tensor, seed, fix_seed);
  state[1] = 0;
  const DropoutMask mask(state[0], is_test ? 0 : p.to<double>());
  const T factor = dropout_factor(p, is_test, mode);
  mask.for_each_block(x.numel(), [&](int64_t first, int64_t count) {
    uint8_t kept[DropoutMask::kBlock];
    mask.draw(first, count, kept);
    const T* a = x.data<T>() + first;
    const T* b = y.data<T>() + first;
    T* sums = out->data<T>() + first;
    vectorized([=, kept = +kept] {
      OPWRIGHT_INDEPENDENT
      for (int64_t i = 0; i < count; ++i) sums[i] = kept_or_zero(kept[i], a[i] * factor) + b[i];
    });
  });
}
OPWRIGHT_INSTANTIATE(fused_dropout_add);

template <typename T>
void fused_dropout_add_grad(const Context& ctx, const Tensor& seed_offset, const Tensor& out_grad,
                            Scalar p, bool is_test, const std::string& mode, Tensor* x_grad,
                            Tensor* y_grad) {
  if (!x_grad) return ctx.copy(out_grad, y_grad);
  const int64_t* state = seed_offset.data<int64_t>();
  const DropoutMask mask(static_cast<uint64_t>(state[0]) + state[1], is_test ? 0 : p.to<double>());
  const T factor = dropout_factor(p, is_test, mode);
  mask.for_each_block(out_grad.numel(), [&](int64_t first, int64_t count) {
    uint8_t kept[DropoutMask::kBlock];
    mask.draw(first, count, kept);
    const T* g = out_grad.data<T>() + first;
    T* dx = x_grad->data<T>() + first;
    T* dy = y_grad ? y_grad->data<T>() + first : nullptr;
    vectorized([=, kept = +kept] {
      OPWRIGHT_INDEPENDENT
      for (int64_t i = 0; i < count; ++i) {
        const T incoming = g[i];
        dx[i] = kept_or_zero(kept[i], incoming * factor);
        if (dy) dy[i] = incoming;
      }
    });
  });
}
OPWRIGHT_INSTANTIATE(fused_dropout_add_grad);

template <typename T>
void fused_bias_dropout_residual_layer_norm(const Context& ctx, const Tensor& x,
                                            const Tensor& residual, const Tensor& bias,
                                            const Tensor& ln_scale, const Tensor& ln_bias,
                                            double rate, bool is_test, bool fix_seed, int seed,
                                            const std::string& mode, double epsilon, Tensor* y,
                                            Tensor* sum, Tensor* mask, Tensor* mean,
                                            Tensor* variance) {
  const DropoutMask source(is_test ? 0 : dropout_seed({}, seed, fix_seed), is_test ? 0 : rate);
  if (mean->numel() == 0) return;
  const int64_t length = x.dim(-1);
  const T factor = dropout_factor(rate, is_test, mode);
  const Tensor biases = or_filled<T>(ctx, bias, length, 0);
  const Tensor scales = or_filled<T>(ctx, ln_scale, length, 1);
  const Tensor shifts = or_filled<T>(ctx, ln_bias, length, 0);
  const RowNorm<T> norm{scales.data<T>(), length, epsilon};
  const T* inputs = x.data<T>();
  const T* residuals = residual.data<T>();
  const T* b = biases.data<T>();
  const T* shift = shifts.data<T>();
  uint8_t* kept = mask->data<uint8_t>();
  T* sums = sum->data<T>();
  T* outputs = y->data<T>();
  T* means = mean->data<T>();
  T* variances = variance->data<T>();
  const int64_t batch = norm.batch();
  RowBlocks(mean->numel(), length).for_each([&](int64_t, int64_t begin, int64_t end) {
    source.draw(begin * length, (end - begin) * length, kept + begin * length);
    vectorized([=] {
      for (int64_t row = begin; row < end; row += batch) {
        const int64_t rows = std::min(batch, end - row);
        for (int64_t at = row * length; at < (row + rows) * length; at += length) {
          OPWRIGHT_INDEPENDENT
          for (int64_t i = 0; i < length; ++i) {
            const T scaled = (inputs[at + i] + b[i]) * factor;
            sums[at + i] = residuals[at + i] + kept_or_zero(kept[at + i], scaled);
          }
        }
        norm.forward(rows, sums + row * length, shift, outputs + row * length, means + row,
                     variances + row);
      }
    });
  });
}
OPWRIGHT_INSTANTIATE(fused_bias_dropout_residual_layer_norm);

template <typename T>
void fused_bias_dropout_residual_layer_norm_grad(
    const Context& ctx, const Tensor& ln_scale, const Tensor& mean, const Tensor& variance,
    const Tensor& sum, const Tensor& mask, const Tensor& y_grad, double rate, bool is_test,
    const std::string& mode, double epsilon, Tensor* x_grad, Tensor* residual_grad,
    Tensor* bias_grad, Tensor* ln_scale_grad, Tensor* ln_bias_grad) {
  if (sum.numel() == 0) {
    for (Tensor* total : {bias_grad, ln_scale_grad, ln_bias_grad}) {
      if (total) ctx.fill(0, total);
    }
    return;
  }
  const int64_t length = sum.dim(-1);
  const T factor = dropout_factor(rate, is_test, mode);
  const RowBlocks blocks(mean.numel(), length);
  ColumnSums<T> bias_sums(ctx, bias_grad, blocks);
  ColumnSums<T> scale_sums(ctx, ln_scale_grad, blocks);
  ColumnSums<T> shift_sums(ctx, ln_bias_grad, blocks);
  const Tensor scales = or_filled<T>(ctx, ln_scale, length, 1);
  const RowNorm<T> norm{scales.data<T>(), length, epsilon};
  const T* sums = sum.data<T>();
  const T* incoming = y_grad.data<T>();
  const T* means = mean.data<T>();
  const T* variances = variance.data<T>();
  const uint8_t* kept = mask.data<uint8_t>();
  T* x_grads = x_grad ? x_grad->data<T>() : nullptr;
  T* residual_grads = residual_grad ? residual_grad->data<T>() : nullptr;
  const bool undoes_dropout = x_grad || bias_grad;
  const uint8_t keeps_all = is_test;
  blocks.for_each([&](int64_t block, int64_t begin, int64_t end) {
    T* db = bias_sums.start_block(block);
    T* dw = scale_sums.start_block(block);
    T* dshift = shift_sums.start_block(block);
    // A row that is only a step towards another gradient goes here.
    Tensor spare = ctx.empty({length}, dtype_of<T>);
    vectorized([=, spare_row = undoes_dropout ? spare.data<T>() : nullptr] {
      for (int64_t row = begin; row < end; ++row) {
        const int64_t at = row * length;
        T* dsum = residual_grads ? residual_grads + at : spare_row;
        norm.backward(sums + at, means[row], variances[row], incoming + at, dsum, dw, dshift);
        if (!undoes_dropout) continue;
        T* dx = x_grads ? x_grads + at : spare_row;
        OPWRIGHT_INDEPENDENT
        for (int64_t i = 0; i < length; ++i) {
          dx[i] = kept_or_zero(kept[at + i] | keeps_all, dsum[i] * factor);
        }
        add_row(dx, length, db);
      }
    });
  });
  bias_sums.finish(ctx);
  scale_sums.finish(ctx);
  shift_sums.finish(ctx);
}
OPWRIGHT_INSTANTIATE(fused_bias_dropout_residual_layer_norm_grad);

}  // namespace opwright::kernels
