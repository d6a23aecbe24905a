#include "ops/optimizers/step_checks.h"
#include "ops/optimizers/update.h"

namespace opwright {
using namespace optimizers;
namespace {

template <typename T>
struct RmspropRule {
  void operator()(T& weight, T grad, T& moment, T& mean_square) const {
    mean_square = decay * mean_square + share * grad * grad;
    descend(weight, grad, moment, mean_square);
  }

  void operator()(T& weight, T grad, T& moment, T& mean_square, T& mean_grad) const {
    mean_square = decay * mean_square + share * grad * grad;
    mean_grad = decay * mean_grad + share * grad;
    // Rounding can make the variance of a steady gradient negative.
    descend(weight, grad, moment, math::maximum(mean_square - mean_grad * mean_grad, T(0)));
  }

  void descend(T& weight, T grad, T& moment, T variance) const {
    moment = momentum * moment + rate * grad / math::sqrt(variance + epsilon);
    weight -= moment;
  }

  T rate, epsilon, momentum, decay, share;
};

}  // namespace

void infer_meta::RmspropInferMeta(In param, In mean_square, In grad, In moment, In learning_rate,
                                  In mean_grad, In master_param, double epsilon, double decay,
                                  double momentum, bool centered, bool multi_precision,
                                  Out param_out, Out moment_out, Out mean_square_out,
                                  Out mean_grad_out, Out master_param_out) {
  expect_step(param, grad, learning_rate, master_param, multi_precision);
  expect_state("mean_square", mean_square, param);
  expect_state("moment", moment, param);
  expect_given("mean_grad", mean_grad, "centered", centered);
  expect_state("mean_grad", mean_grad, param);
  expect_coefficient("epsilon", epsilon, param);
  expect_probability("decay", decay);
  expect_coefficient("momentum", momentum, param);
  *param_out = param;
  *moment_out = moment;
  *mean_square_out = mean_square;
  *mean_grad_out = mean_grad;
  *master_param_out = master_param;
}

namespace kernels {

template <typename T>
void rmsprop(const Context&, const Tensor& grad, const Tensor& learning_rate, double epsilon,
             double decay, double momentum, bool centered, bool multi_precision, Tensor* param,
             Tensor* moment, Tensor* mean_square, Tensor* mean_grad, Tensor* master) {
  using R = Real<T>;
  const RmspropRule<R> rule{R(number_in(learning_rate)), R(epsilon), R(momentum), R(decay),
                            R(1 - decay)};
  const Update update(grad, OtherRows::have_zero_gradient, param,
                      multi_precision ? master : nullptr,
                      {moment, mean_square, centered ? mean_grad : nullptr});
  centered ? update.apply<3>(rule) : update.apply<2>(rule);
}
OPWRIGHT_INSTANTIATE(rmsprop);

}  // namespace kernels
}  // namespace opwright
