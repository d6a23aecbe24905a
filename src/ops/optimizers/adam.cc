// adam_, adamw_ and merged_adam_.
#include "ops/optimizers/moments.h"

namespace opwright {
using namespace optimizers;
namespace {

// All that one parameter's step needs. Making it writes nothing.
struct AdamStep {
  int64_t count() const { return update.count(); }

  void run(int64_t block) const {
    with_real_type(update.dtype(), [&](auto zero) {
      using R = decltype(zero);
      const AdamRule<R> rule{{beta1, beta2, epsilon}, R(rate), R(1 - rate * decay)};
      update.has_state(2) ? update.apply<3>(rule, block) : update.apply<2>(rule, block);
    });
  }

  Update update;
  Beta beta1, beta2;
  double epsilon, rate, decay;
};

void expect_length(const char* argument, const MetaTensorList& list, size_t length,
                   bool is_optional = false) {
  if (list.size() == length || (is_optional && list.empty())) return;
  throw ValueError("the lists must have one length, but param has ", length, " members and ",
                   argument, " has ", list.size());
}

}  // namespace

void infer_meta::AdamInferMeta(In param, In grad, In learning_rate, In moment1, In moment2,
                               In moment2_max, In beta1_pow, In beta2_pow, In master_param,
                               In skip_update, Scalar beta1, Scalar beta2, Scalar epsilon,
                               bool multi_precision, bool use_global_beta_pow, bool amsgrad,
                               Out param_out, Out moment1_out, Out moment2_out, Out moment2_max_out,
                               Out beta1_pow_out, Out beta2_pow_out, Out master_param_out) {
  expect_step(param, grad, learning_rate, master_param, multi_precision);
  expect_average("moment1", moment1, "beta1", beta1.to<double>(), "beta1_pow", beta1_pow, param);
  expect_average("moment2", moment2, "beta2", beta2.to<double>(), "beta2_pow", beta2_pow, param);
  expect_given("moment2_max", moment2_max, "amsgrad", amsgrad);
  expect_state("moment2_max", moment2_max, param);
  expect_flag("skip_update", skip_update);
  expect_coefficient("epsilon", epsilon.to<double>(), param);
  *param_out = param;
  *moment1_out = moment1;
  *moment2_out = moment2;
  *moment2_max_out = moment2_max;
  *master_param_out = master_param;
  // Outputs that are left unset are not written, so all members of a list may share their powers.
  if (use_global_beta_pow) return;
  *beta1_pow_out = beta1_pow;
  *beta2_pow_out = beta2_pow;
}

void infer_meta::MergedAdamInferMeta(
    const MetaTensorList& param, const MetaTensorList& grad, const MetaTensorList& learning_rate,
    const MetaTensorList& moment1, const MetaTensorList& moment2, const MetaTensorList& moment2_max,
    const MetaTensorList& beta1_pow, const MetaTensorList& beta2_pow,
    const MetaTensorList& master_param, Scalar beta1, Scalar beta2, Scalar epsilon,
    bool multi_precision, bool use_global_beta_pow, bool amsgrad, MetaTensorList* param_out,
    MetaTensorList* moment1_out, MetaTensorList* moment2_out, MetaTensorList* moment2_max_out,
    MetaTensorList* beta1_pow_out, MetaTensorList* beta2_pow_out,
    MetaTensorList* master_param_out) {
  const size_t length = param.size();
  expect_length("grad", grad, length);
  expect_length("learning_rate", learning_rate, length);
  expect_length("moment1", moment1, length);
  expect_length("moment2", moment2, length);
  expect_length("moment2_max", moment2_max, length, /*is_optional=*/true);
  expect_length("beta1_pow", beta1_pow, length);
  expect_length("beta2_pow", beta2_pow, length);
  expect_length("master_param", master_param, length, /*is_optional=*/true);
  const MetaTensor absent;
  MetaTensor unused;
  const bool has_max = !moment2_max.empty(), has_master = !master_param.empty();
  for (size_t i = 0; i < length; ++i) {
    in_member(i, [&] {
      AdamInferMeta(param[i], grad[i], learning_rate[i], moment1[i], moment2[i],
                    has_max ? moment2_max[i] : absent, beta1_pow[i], beta2_pow[i],
                    has_master ? master_param[i] : absent, absent, beta1, beta2, epsilon,
                    multi_precision, use_global_beta_pow, amsgrad, &(*param_out)[i],
                    &(*moment1_out)[i], &(*moment2_out)[i],
                    has_max ? &(*moment2_max_out)[i] : &unused, &(*beta1_pow_out)[i],
                    &(*beta2_pow_out)[i], has_master ? &(*master_param_out)[i] : &unused);
    });
  }
}

namespace kernels {

template <typename T>
void adam(const Context&, const Tensor& grad, const Tensor& learning_rate, const Tensor& beta1_pow,
          const Tensor& beta2_pow, const Tensor& skip_update, Scalar beta1, Scalar beta2,
          Scalar epsilon, double lr_ratio, double coeff, bool with_decay, bool lazy_mode,
          int64_t min_rows_for_threads, bool multi_precision, bool use_global_beta_pow,
          bool amsgrad, Tensor* param, Tensor* moment1, Tensor* moment2, Tensor* moment2_max,
          Tensor* beta1_pow_out, Tensor* beta2_pow_out, Tensor* master) {
  if (is_raised(skip_update)) return;
  const AdamStep step{
      Update(grad, lazy_mode ? OtherRows::are_skipped : OtherRows::have_zero_gradient, param,
             multi_precision ? master : nullptr,
             {moment1, moment2, amsgrad ? moment2_max : nullptr}),
      Beta("beta1_pow", beta1.to<double>(), beta1_pow),
      Beta("beta2_pow", beta2.to<double>(), beta2_pow),
      epsilon.to<double>(),
      number_in(learning_rate) * lr_ratio,
      with_decay ? coeff : 0};
  const bool in_parallel = !grad.pattern() || param->dim(0) > min_rows_for_threads;
  step.update.for_each_block([&](int64_t block) { step.run(block); }, in_parallel);
  if (use_global_beta_pow) return;
  step.beta1.advance(beta1_pow_out);
  step.beta2.advance(beta2_pow_out);
}
OPWRIGHT_INSTANTIATE(adam);

template <typename T>
void merged_adam(const Context&, const TensorList& grad, const TensorList& learning_rate,
                 const TensorList& beta1_pow, const TensorList& beta2_pow, Scalar beta1,
                 Scalar beta2, Scalar epsilon, bool multi_precision, bool use_global_beta_pow,
                 bool amsgrad, const TensorPointers& param, const TensorPointers& moment1,
                 const TensorPointers& moment2, const TensorPointers& moment2_max,
                 const TensorPointers& beta1_pow_out, const TensorPointers& beta2_pow_out,
                 const TensorPointers& master) {
  std::vector<AdamStep> steps;
  steps.reserve(param.size());
  for (size_t i = 0; i < param.size(); ++i) {
    in_member(i, [&] {
      steps.push_back({Update(grad[i], OtherRows::have_zero_gradient, param[i],
                              multi_precision ? master[i] : nullptr,
                              {moment1[i], moment2[i], amsgrad ? moment2_max[i] : nullptr}),
                       Beta("beta1_pow", beta1.to<double>(), beta1_pow[i]),
                       Beta("beta2_pow", beta2.to<double>(), beta2_pow[i]), epsilon.to<double>(),
                       number_in(learning_rate[i]), 0});
    });
  }
  for_each_block_of(steps, [](const AdamStep& step, int64_t block) { step.run(block); });
  for (size_t i = 0; i < steps.size() && !use_global_beta_pow; ++i) {
    steps[i].beta1.advance(beta1_pow_out[i]);
    steps[i].beta2.advance(beta2_pow_out[i]);
  }
}
OPWRIGHT_INSTANTIATE(merged_adam);

}  // namespace kernels
}  // namespace opwright
