#include "ops/common/fused.h"

#include "opwright/dygraph_functions.h"
#include "opwright/op/dropout.h"
#include "opwright/op/fused_bias_dropout_residual_layer_norm.h"
#include "opwright/op/fused_dropout_add.h"
#include "opwright/op/fused_gemm_epilogue.h"
#include "opwright/op/layer_norm.h"
#include "opwright/operators.h"

namespace opwright::composite {
namespace {

using namespace support;

Tensor through_activation(Activation activation, const Tensor& x, const Tensor& g) {
  if (activation == Activation::none) return g;
  if (activation == Activation::relu) return ops::where(x <= 0, constant(0, g), g);
  const Tensor near =
      ops::minimum(ops::maximum(x, constant(-kGeluReach, x)), constant(kGeluReach, x));
  const Tensor gate = ops::sigmoid(near * (kGeluLinear + kGeluCubic * near * near));
  return g * (gate + gate * (1 - gate) * near * (kGeluLinear + 3 * kGeluCubic * near * near));
}

Tensor as_rows(const Tensor& x) { return ops::reshape(x, as_matrix(x.shape(), false)); }

// From the gradient of residual + dropout(x + bias).
void through_sum(const Tensor& sum_grad, const Tensor& mask, double rate, bool is_test,
                 const std::string& mode, Tensor* x_grad, Tensor* residual_grad,
                 Tensor* bias_grad) {
  if (residual_grad) *residual_grad = sum_grad;
  if (!x_grad && !bias_grad) return;
  Tensor kept;
  dropout_grad(mask, sum_grad, rate, is_test, mode, &kept);
  if (x_grad) *x_grad = kept;
  if (bias_grad) *bias_grad = sum_to(kept, {kept.dim(-1)});
}

}  // namespace

void fused_gemm_epilogue_through_product(const Tensor& x, const Tensor& y,
                                         const Tensor& product_grad, bool trans_x, bool trans_y,
                                         Tensor* x_grad, Tensor* y_grad, Tensor* bias_grad) {
  const Tensor g = as_rows(product_grad);
  if (x_grad) {
    *x_grad = ops::reshape(
        trans_x ? ops::matmul(y, g, trans_y, true) : ops::matmul(g, y, false, !trans_y), x.shape());
  }
  if (y_grad) {
    const Tensor a = ops::reshape(x, as_matrix(x.shape(), trans_x));
    *y_grad = trans_y ? ops::matmul(g, a, true, trans_x) : ops::matmul(a, g, !trans_x, false);
  }
  if (bias_grad) *bias_grad = ops::sum(g, {0});
}

void fused_gemm_epilogue_grad(const Tensor& x, const Tensor& y, const Tensor& reserve_space,
                              const Tensor& out_grad, bool trans_x, bool trans_y,
                              const std::string& activation, Tensor* x_grad, Tensor* y_grad,
                              Tensor* bias_grad) {
  const Tensor g = through_activation(activation_named(activation), reserve_space, out_grad);
  fused_gemm_epilogue_through_product(x, y, g, trans_x, trans_y, x_grad, y_grad, bias_grad);
}

void fused_dropout_add_grad(const Tensor& seed_offset, const Tensor& out_grad, Scalar p,
                            bool is_test, const std::string& mode, bool /*fix_seed*/,
                            Tensor* x_grad, Tensor* y_grad) {
  if (x_grad) *x_grad = ops::dropout(out_grad, ops::sum(seed_offset), p, is_test, mode, 0, false);
  if (y_grad) *y_grad = out_grad;
}

void fused_bias_dropout_residual_layer_norm_grad(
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

void fused_bias_dropout_residual_layer_norm_through_intermediates(
    const Tensor& sum, const Tensor& mask, const Tensor& mean, const Tensor& sum_grad,
    const Tensor& mean_grad, const Tensor& variance_grad, double rate, bool is_test,
    const std::string& mode, Tensor* x_grad, Tensor* residual_grad, Tensor* bias_grad) {
  Tensor total;
  layer_norm_through_statistics(as_rows(sum), mean, mean_grad, variance_grad, &total);
  total = ops::reshape(total, sum.shape());
  through_sum(sum_grad ? total + sum_grad : total, mask, rate, is_test, mode, x_grad, residual_grad,
              bias_grad);
}

}  // namespace opwright::composite
