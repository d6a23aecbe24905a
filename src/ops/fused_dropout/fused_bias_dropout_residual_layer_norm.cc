#include "ops/common/dropout_mask.h"
#include "ops/common/layer_norm_rows.h"
#include "ops/common/op.h"

namespace opwright {

void infer_meta::FusedBiasDropoutResidualLnInferMeta(In x, In residual, In bias, In ln_scale,
                                                     In ln_bias, double rate,
                                                     const std::string& mode, double epsilon, Out y,
                                                     Out sum, Out mask, Out mean, Out variance) {
  expect_rank("x", x, 1, true);
  expect_floats("residual", residual, x.shape());
  expect_floats("bias", bias, {x.dim(-1)});
  expect_floats("ln_scale", ln_scale, {x.dim(-1)});
  expect_floats("ln_bias", ln_bias, {x.dim(-1)});
  expect_probability("dropout_rate", rate);
  dropout_factor(rate, false, mode, "dropout_implementation");
  if (!(epsilon >= 0)) throw ValueError("ln_epsilon must be at least 0, but is ", epsilon);
  *y = x;
  // The gradient normalises the sum again, so that is kept as precise as its statistics.
  *sum = x.with_dtype(widened(x.dtype()));
  *mask = MetaTensor(x.shape(), DType::uint8);
  *mean = *variance = MetaTensor({as_matrix(x.shape(), false)[0]}, widened(x.dtype()));
}

void infer_meta::FusedBiasDropoutResidualLnGradInferMeta(In x, In residual, In bias, In ln_scale,
                                                         In ln_bias, In mask, Out x_grad,
                                                         Out residual_grad, Out bias_grad,
                                                         Out ln_scale_grad, Out ln_bias_grad) {
  expect_dtype("dropout_mask_out", mask, DType::uint8);
  *x_grad = x;
  *residual_grad = residual;
  *bias_grad = bias;
  *ln_scale_grad = ln_scale;
  *ln_bias_grad = ln_bias;
}

namespace kernels {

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

}  // namespace kernels

namespace {

Tensor as_rows(const Tensor& x) { return ops::reshape(x, as_matrix(x.shape(), false)); }

// From the gradient of residual + dropout(x + bias).
void through_sum(const Tensor& sum_grad, const Tensor& mask, double rate, bool is_test,
                 const std::string& mode, Tensor* x_grad, Tensor* residual_grad,
                 Tensor* bias_grad) {
  if (residual_grad) *residual_grad = sum_grad;
  if (!x_grad && !bias_grad) return;
  Tensor kept;
  composite::dropout_grad(mask, sum_grad, rate, is_test, mode, &kept);
  if (x_grad) *x_grad = kept;
  if (bias_grad) *bias_grad = sum_to(kept, {kept.dim(-1)});
}

}  // namespace

void composite::fused_bias_dropout_residual_layer_norm_grad(
    const Tensor& /*x*/, const Tensor& /*residual*/, const Tensor& /*bias*/, const Tensor& ln_scale,
    const Tensor& ln_bias, const Tensor& mean, const Tensor& variance, const Tensor& sum,
    const Tensor& mask, const Tensor& y_grad, double rate, bool is_test, bool /*fix_seed*/,
    int /*seed*/, const std::string& mode, double epsilon, Tensor* x_grad, Tensor* residual_grad,
    Tensor* bias_grad, Tensor* ln_scale_grad, Tensor* ln_bias_grad) {
  const bool needs_sum = x_grad || residual_grad || bias_grad;
  Tensor rows_grad;
  layer_norm_grad(as_rows(sum), ln_scale, ln_bias, mean, variance, as_rows(y_grad), epsilon, 1,
                  needs_sum ? &rows_grad : nullptr, ln_scale_grad, ln_bias_grad);
  if (!needs_sum) return;
  through_sum(ops::reshape(rows_grad, sum.shape()), mask, rate, is_test, mode, x_grad,
              residual_grad, bias_grad);
}

void composite::fused_bias_dropout_residual_layer_norm_through_intermediates(
    const Tensor& sum, const Tensor& mask, const Tensor& mean, const Tensor& sum_grad,
    const Tensor& mean_grad, const Tensor& variance_grad, double rate, bool is_test,
    const std::string& mode, Tensor* x_grad, Tensor* residual_grad, Tensor* bias_grad) {
  Tensor total;
  layer_norm_through_statistics(as_rows(sum), mean, mean_grad, variance_grad, &total);
  total = ops::reshape(total, sum.shape());
  through_sum(sum_grad ? total + sum_grad : total, mask, rate, is_test, mode, x_grad, residual_grad,
              bias_grad);
}

}  // namespace opwright
