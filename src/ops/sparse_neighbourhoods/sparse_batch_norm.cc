#include "ops/common/op.h"
#include "ops/common/sparse.h"

namespace opwright {
namespace {

// A dense x is left for the choice of kernel to refuse.
MetaTensor stored_values(In x) {
  if (!x.pattern()) return x;
  if (x.pattern().rank() == x.rank()) {
    throw ValueError("x must have dense channels, but all its ", x.rank(), " axes are sparse");
  }
  return {x.values_shape(), x.dtype()};
}

}  // namespace

void infer_meta::sparse::BatchNormInferMeta(In x, In mean, In variance, In scale, In bias,
                                            double epsilon, const std::string& data_format, Out out,
                                            Out mean_out, Out variance_out, Out saved_mean,
                                            Out saved_variance, Out reserve_space) {
  infer_meta::BatchNormInferMeta(stored_values(x), mean, variance, scale, bias, epsilon,
                                 data_format, out, mean_out, variance_out, saved_mean,
                                 saved_variance, reserve_space);
  *out = x;
}

void infer_meta::sparse::BatchNormGradInferMeta(In x, In scale, In bias, In mean_out,
                                                In variance_out, In saved_mean, In saved_variance,
                                                In out_grad, double epsilon,
                                                const std::string& data_format, bool is_test,
                                                bool use_global_stats, bool trainable_statistics,
                                                Out x_grad, Out scale_grad, Out bias_grad) {
  expect_shape("out_grad", out_grad, x.shape());
  const MetaTensor values = stored_values(x);
  infer_meta::BatchNormGradInferMeta(
      values, scale, bias, mean_out, variance_out, saved_mean, saved_variance, values, epsilon,
      data_format, is_test, use_global_stats, trainable_statistics, x_grad, scale_grad, bias_grad);
  *x_grad = x;
}

namespace kernels {

template <typename T>
void sparse_batch_norm(const Context& ctx, const Tensor& x, Tensor& mean, Tensor& variance,
                       const Tensor& scale, const Tensor& bias, bool is_test, double momentum,
                       double epsilon, const std::string& data_format, bool use_global_stats,
                       bool trainable_statistics, Tensor* out, Tensor* mean_out,
                       Tensor* variance_out, Tensor* saved_mean, Tensor* saved_variance,
                       Tensor* reserve_space) {
  Tensor values = out->values();
  batch_norm<T>(ctx, x.values(), mean, variance, scale, bias, is_test, momentum, epsilon,
                data_format, use_global_stats, trainable_statistics, &values, mean_out,
                variance_out, saved_mean, saved_variance, reserve_space);
}
OPWRIGHT_INSTANTIATE(sparse_batch_norm);

template <typename T>
void sparse_batch_norm_grad(const Context& ctx, const Tensor& x, const Tensor& scale,
                            const Tensor& mean_out, const Tensor& variance_out,
                            const Tensor& saved_mean, const Tensor& saved_variance,
                            const Tensor& out_grad, double epsilon, const std::string& data_format,
                            bool is_test, bool use_global_stats, bool trainable_statistics,
                            Tensor* x_grad, Tensor* scale_grad, Tensor* bias_grad) {
  Tensor values = x_grad ? x_grad->values() : Tensor();
  batch_norm_grad<T>(ctx, x.values(), scale, mean_out, variance_out, saved_mean, saved_variance,
                     values_on(ctx, out_grad, x.meta()), epsilon, data_format, is_test,
                     use_global_stats, trainable_statistics, x_grad ? &values : nullptr, scale_grad,
                     bias_grad);
}
OPWRIGHT_INSTANTIATE(sparse_batch_norm_grad);

}  // namespace kernels
}  // namespace opwright
