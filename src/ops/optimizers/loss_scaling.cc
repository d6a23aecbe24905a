// check_finite_and_unscale_ and update_loss_scaling_.
#include <atomic>

#include "ops/optimizers/blocks.h"
#include "ops/optimizers/step_checks.h"

namespace opwright {
using namespace optimizers;
namespace {

void expect_scaled(const MetaTensorList& x, const char* scale_name, In scale) {
  for (size_t i = 0; i < x.size(); ++i) in_member(i, [&] { expect_floating("x", x[i]); });
  expect_floating(scale_name, scale);
  expect_one_element(scale_name, scale);
}

void expect_counter(const char* argument, In counter, const char* limit_name, int limit) {
  expect_indices(argument, counter);
  expect_one_element(argument, counter);
  if (limit < 1) throw ValueError(limit_name, " must be 1 or more, but is ", limit);
}

// Gives whether the block is finite afterwards.
template <typename T>
bool multiply_block(const Floats& x, int64_t block, T factor) {
  alignas(64) T buffer[kBlock];
  const int64_t first = block * kBlock, count = std::min(kBlock, x.count() - first);
  T* values = x.read(first, count, buffer);
  vectorized([=] { sweep_block(count, [&](int64_t i) { values[i] *= factor; }); });
  x.write(first, count, values);
  // What has grown may overflow as it is rounded to 16 bits.
  if (math::abs(factor) > 1) values = x.read(first, count, buffer);
  return vectorized(
      [=] { return sum_of<T>(count, [&](int64_t i) { return values[i] * 0; }) == 0; });
}

// Counts one more step. True, with the count at zero again, if that makes `limit` of them.
bool completes_a_streak(const Context& ctx, Tensor* counter, int limit) {
  const int64_t before = counter->item().to<int64_t>();
  const bool completes = before >= limit - 1;
  ctx.fill(completes ? 0 : before + 1, counter);
  return completes;
}

}  // namespace

void infer_meta::CheckFiniteAndUnscaleInferMeta(const MetaTensorList& x, In scale,
                                                MetaTensorList* out, Out found_infinite) {
  expect_scaled(x, "scale", scale);
  *out = x;
  *found_infinite = MetaTensor({1}, DType::boolean);
}

void infer_meta::UpdateLossScalingInferMeta(const MetaTensorList& x, In found_infinite, In scale,
                                            In good_steps, In bad_steps, int incr_every_n_steps,
                                            int decr_every_n_nan_or_inf, double incr_ratio,
                                            double decr_ratio, MetaTensorList* out, Out scale_out,
                                            Out good_steps_out, Out bad_steps_out) {
  expect_scaled(x, "prev_loss_scaling", scale);
  expect_flag("found_infinite", found_infinite);
  expect_counter("in_good_steps", good_steps, "incr_every_n_steps", incr_every_n_steps);
  expect_counter("in_bad_steps", bad_steps, "decr_every_n_nan_or_inf", decr_every_n_nan_or_inf);
  if (!(incr_ratio >= 1)) throw ValueError("incr_ratio must be 1 or more, but is ", incr_ratio);
  expect_probability("decr_ratio", decr_ratio);
  *out = x;
  *scale_out = scale;
  *good_steps_out = good_steps;
  *bad_steps_out = bad_steps;
}

namespace kernels {

template <typename T>
void check_finite_and_unscale(const Context&, const Tensor& scale, const TensorPointers& x,
                              Tensor* found_infinite) {
  const double factor = 1 / number_in(scale);
  std::vector<Floats> members;
  for (const Tensor* each : x) members.emplace_back(*each);
  std::atomic<bool> found{false};
  for_each_block_of(members, [&](const Floats& member, int64_t block) {
    with_real_type(member.dtype(), [&](auto zero) {
      if (!multiply_block(member, block, decltype(zero)(factor))) found = true;
    });
  });
  *found_infinite->data<bool>() = found;
}
OPWRIGHT_INSTANTIATE(check_finite_and_unscale);

template <typename T>
void update_loss_scaling(const Context& ctx, const Tensor& found_infinite, int incr_every_n_steps,
                         int decr_every_n_nan_or_inf, double incr_ratio, double decr_ratio,
                         Scalar stop_update, const TensorPointers& x, Tensor* scale,
                         Tensor* good_steps, Tensor* bad_steps) {
  const bool is_bad = is_raised(found_infinite);
  for (size_t i = 0; is_bad && i < x.size(); ++i) ctx.fill(0, x[i]);
  if (stop_update.to<bool>()) return;
  const double before = number_in(*scale);
  ctx.fill(0, is_bad ? good_steps : bad_steps);
  if (is_bad && completes_a_streak(ctx, bad_steps, decr_every_n_nan_or_inf)) {
    ctx.fill(std::max(before * decr_ratio, 1.0), scale);
  } else if (!is_bad && completes_a_streak(ctx, good_steps, incr_every_n_steps)) {
    ctx.fill(before * incr_ratio, scale);
    if (!std::isfinite(number_in(*scale))) ctx.fill(before, scale);
  }
}
OPWRIGHT_INSTANTIATE(update_loss_scaling);

}  // namespace kernels
}  // namespace opwright
