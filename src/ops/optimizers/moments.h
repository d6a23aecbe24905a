// The two running averages that Adam and LAMB keep, and the step that they give.
#pragma once

#include "ops/optimizers/step_checks.h"
#include "ops/optimizers/update.h"

namespace opwright::optimizers {

// One average's rate of forgetting, and the power of it that corrects the average's bias.
class Beta {
 public:
  // A float32 power is that of the rounded beta. The average must use the same one, or the
  // correction would be off by the rounding over 1 - beta.
  Beta(const char* power_name, double beta, const Tensor& power)
      : beta_(power.dtype() == DType::float32 ? static_cast<float>(beta) : beta),
        power_(number_in(power)),
        correction_(1 / (1 - power_)),
        root_of_correction_(std::sqrt(correction_)) {
    if (power_ >= 0 && power_ < 1) return;
    throw ValueError(power_name, " must be in [0, 1), but is ", power_, " in ", power.dtype(),
                     "; it starts as that beta itself");
  }

  double value() const { return beta_; }
  double correction() const { return correction_; }
  double root_of_correction() const { return root_of_correction_; }
  void advance(Tensor* power) const {
    const double next = power_ * beta_;
    Floats(*power).write(0, 1, &next);
  }

 private:
  double beta_, power_, correction_, root_of_correction_;
};

template <typename T>
struct Moments {
  Moments(const Beta& first, const Beta& second, double epsilon)
      : beta1(first.value()),
        share1(1 - first.value()),
        correction1(first.correction()),
        beta2(second.value()),
        share2(1 - second.value()),
        correction2(second.root_of_correction()),
        epsilon(epsilon) {}

  void add(T grad, T& moment1, T& moment2) const {
    moment1 = beta1 * moment1 + share1 * grad;
    moment2 = beta2 * moment2 + share2 * grad * grad;
  }

  T direction(T moment1, T moment2) const {
    return moment1 * correction1 / (math::sqrt(moment2) * correction2 + epsilon);
  }

  T beta1, share1, correction1, beta2, share2, correction2, epsilon;
};

template <typename T>
struct AdamRule {
  void operator()(T& weight, T grad, T& moment1, T& moment2) const {
    moments.add(grad, moment1, moment2);
    weight = weight * kept - rate * moments.direction(moment1, moment2);
  }

  void operator()(T& weight, T grad, T& moment1, T& moment2, T& moment2_max) const {
    moments.add(grad, moment1, moment2);
    moment2_max = math::maximum(moment2, moment2_max);
    weight = weight * kept - rate * moments.direction(moment1, moment2_max);
  }

  Moments<T> moments;
  T rate;
  // The part of a weight that decay leaves.
  T kept;
};

inline void expect_average(const char* moment_name, In moment, const char* beta_name, double beta,
                           const char* power_name, In power, In param) {
  expect_state(moment_name, moment, param);
  if (!(beta >= 0 && beta < 1)) throw ValueError(beta_name, " must be in [0, 1), but is ", beta);
  expect_floating(power_name, power);
  expect_one_element(power_name, power);
}

}  // namespace opwright::optimizers
