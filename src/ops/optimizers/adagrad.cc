#include "ops/optimizers/step_checks.h"
#include "ops/optimizers/update.h"

namespace opwright {
using namespace optimizers;
namespace {

template <typename T>
struct AdagradRule {
  void operator()(T& weight, T grad, T& moment) const {
    moment += grad * grad;
    weight -= rate * grad / (math::sqrt(moment) + epsilon);
  }

  T rate, epsilon;
};

}  // namespace

void infer_meta::AdagradInferMeta(In param, In grad, In moment, In learning_rate, In master_param,
                                  double epsilon, bool multi_precision, Out param_out,
                                  Out moment_out, Out master_param_out) {
  expect_step(param, grad, learning_rate, master_param, multi_precision);
  expect_state("moment", moment, param);
  expect_coefficient("epsilon", epsilon, param);
  *param_out = param;
  *moment_out = moment;
  *master_param_out = master_param;
}

namespace kernels {

template <typename T>
void adagrad(const Context&, const Tensor& grad, const Tensor& learning_rate, double epsilon,
             bool multi_precision, Tensor* param, Tensor* moment, Tensor* master) {
  using R = Real<T>;
  Update(grad, OtherRows::are_skipped, param, multi_precision ? master : nullptr, {moment})
      .apply<1>(AdagradRule<R>{R(number_in(learning_rate)), R(epsilon)});
}
OPWRIGHT_INSTANTIATE(adagrad);

}  // namespace kernels
}  // namespace opwright
