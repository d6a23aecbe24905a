#include "ops/optimizers/step_checks.h"
#include "ops/optimizers/update.h"

namespace opwright {
using namespace optimizers;
namespace {

template <typename T>
struct MomentumRule {
  void operator()(T& weight, T grad, T& velocity) const {
    grad *= rescale;
    grad = decay != 0 ? grad + decay * weight : grad;
    velocity = mu * velocity + grad;
    weight -= rate * (nesterov != 0 ? grad + mu * velocity : velocity);
  }

  // A loop that chooses by a bool would not vectorise.
  T rate, mu, decay, rescale, nesterov;
};

}  // namespace

void infer_meta::MomentumInferMeta(In param, In grad, In velocity, In learning_rate,
                                   In master_param, double mu, bool, const std::string& method,
                                   double coefficient, bool multi_precision, double rescale_grad,
                                   Out param_out, Out velocity_out, Out master_param_out) {
  expect_step(param, grad, learning_rate, master_param, multi_precision);
  expect_state("velocity", velocity, param);
  expect_coefficient("mu", mu, param);
  if (!method.empty() && method != "l2_decay") {
    throw ValueError("regularization_method must be '' or 'l2_decay', but is '", method, "'");
  }
  expect_coefficient("regularization_coeff", coefficient, param);
  expect_factor("rescale_grad", rescale_grad, param.dtype());
  *param_out = param;
  *velocity_out = velocity;
  *master_param_out = master_param;
}

namespace kernels {

template <typename T>
void momentum(const Context&, const Tensor& grad, const Tensor& learning_rate, double mu,
              bool use_nesterov, const std::string& method, double coefficient,
              bool multi_precision, double rescale_grad, Tensor* param, Tensor* velocity,
              Tensor* master) {
  using R = Real<T>;
  const MomentumRule<R> rule{R(number_in(learning_rate)), R(mu),
                             method.empty() ? 0 : R(coefficient), R(rescale_grad), R(use_nesterov)};
  Update(grad, OtherRows::have_zero_gradient, param, multi_precision ? master : nullptr, {velocity})
      .apply<1>(rule);
}
OPWRIGHT_INSTANTIATE(momentum);

}  // namespace kernels
}  // namespace opwright
