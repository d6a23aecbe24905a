#include "ops/optimizers/moments.h"

namespace opwright {
using namespace optimizers;
namespace {

// Works out each element's direction twice, and so need not store it.
template <typename T>
struct LambStep {
  using Run = Update::Run<T>;

  T direction(const Run& run, int64_t i) const {
    return moments.direction(run.state[0][i], run.state[1][i]) + weight_decay * run.weights[i];
  }

  template <typename Sum>
  Paired<Sum> squares(const Run& run, int64_t i) const {
    const Sum weight = run.weights[i], step = direction(run, i);
    return {weight * weight, step * step};
  }

  // Gives the sums of squares of the weights and of the directions.
  Paired<double> advance_moments(const Run& run) const {
    const Paired<double> sums = vectorized([*this, run] {
      const auto advance = [&](int64_t i) {
        moments.add(run.grads[i], run.state[0][i], run.state[1][i]);
        return squares<T>(run, i);
      };
      return paired_sums<T>(run.count, advance);
    });
    // Squares may have left float's range.
    const auto is_safe = [](double sum) { return sum > 1e-25 && sum < HUGE_VAL; };
    if (std::is_same_v<T, double> || (is_safe(sums.first) && is_safe(sums.second))) return sums;
    return paired_sums<double>(run.count, [&](int64_t i) { return squares<double>(run, i); });
  }

  // Gives the ratio of the weights' norm to the direction's.
  double advance_moments(const Update& update) const {
    // The parts follow from the shape alone, so the sums do not depend on the threads.
    constexpr int64_t kMostParts = 64;
    const int64_t blocks = blocks_in(update.count()), parts = std::min(blocks, kMostParts);
    Paired<double> sums[kMostParts] = {};
    parallel_for(parts, grain_for(update.count() / std::max<int64_t>(parts, 1)),
                 [&](int64_t begin, int64_t end) {
                   for (int64_t part = begin; part < end; ++part) {
                     Paired<double> sum{0, 0};
                     for (int64_t block = blocks * part / parts;
                          block < blocks * (part + 1) / parts; ++block) {
                       update.visit<T>(block, Update::Writes::state, [&](const Run& run) {
                         const Paired<double> more = advance_moments(run);
                         sum = {sum.first + more.first, sum.second + more.second};
                       });
                     }
                     sums[part] = sum;
                   }
                 });
    double weights = 0, directions = 0;
    for (const Paired<double>& sum : sums) weights += sum.first, directions += sum.second;
    return weights > 0 && directions > 0 ? std::sqrt(weights) / std::sqrt(directions) : 1;
  }

  void descend(const Update& update, T rate) const {
    update.for_each_block([&](int64_t block) {
      update.visit<T>(block, Update::Writes::weights, [&](const Run& run) {
        vectorized([*this, run, rate] {
          const auto step = [&](int64_t i) { run.weights[i] -= rate * direction(run, i); };
          sweep_block(run.count, step);
        });
      });
    });
  }

  Moments<T> moments;
  T weight_decay;
};

}  // namespace

void infer_meta::LambInferMeta(In param, In grad, In learning_rate, In moment1, In moment2,
                               In beta1_pow, In beta2_pow, In master_param, In skip_update,
                               double weight_decay, double beta1, double beta2, double epsilon,
                               bool multi_precision, Out param_out, Out moment1_out,
                               Out moment2_out, Out beta1_pow_out, Out beta2_pow_out,
                               Out master_param_out) {
  MetaTensor no_maximum;
  AdamInferMeta(param, grad, learning_rate, moment1, moment2, {}, beta1_pow, beta2_pow,
                master_param, skip_update, beta1, beta2, epsilon, multi_precision,
                /*use_global_beta_pow=*/false, /*amsgrad=*/false, param_out, moment1_out,
                moment2_out, &no_maximum, beta1_pow_out, beta2_pow_out, master_param_out);
  expect_coefficient("weight_decay", weight_decay, param);
}

namespace kernels {

template <typename T>
void lamb(const Context&, const Tensor& grad, const Tensor& learning_rate,
          const Tensor& skip_update, double weight_decay, double beta1, double beta2,
          double epsilon, bool always_adapt, bool multi_precision, Tensor* param, Tensor* moment1,
          Tensor* moment2, Tensor* beta1_pow, Tensor* beta2_pow, Tensor* master) {
  using R = Real<T>;
  if (is_raised(skip_update)) return;
  const Beta first("beta1_pow", beta1, *beta1_pow), second("beta2_pow", beta2, *beta2_pow);
  const Moments<R> moments(first, second, epsilon);
  const double rate = number_in(learning_rate);
  const Update update(grad, OtherRows::have_zero_gradient, param,
                      multi_precision ? master : nullptr, {moment1, moment2});
  if (weight_decay > 0 || always_adapt) {
    const LambStep<R> step{moments, R(weight_decay)};
    step.descend(update, R(rate * step.advance_moments(update)));
  } else {
    update.apply<2>(AdamRule<R>{moments, R(rate), 1});
  }
  first.advance(beta1_pow);
  second.advance(beta2_pow);
}
OPWRIGHT_INSTANTIATE(lamb);

}  // namespace kernels
}  // namespace opwright
