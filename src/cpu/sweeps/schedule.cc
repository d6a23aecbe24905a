// Running a schedule on the CPU: checking its inputs, and then each stage in turn.
#include <algorithm>

#include "cpu/sweeps/needs.h"
#include "cpu/sweeps/totals.h"
#include "opwright/context.h"

namespace opwright::detail {
namespace {

using sweeps::Flags, sweeps::Run, sweeps::Space, sweeps::View;

template <typename T>
bool all_within(const Tensor& tensor, double limit) {
  const Tensor packed = Context().contiguous(tensor);
  return vectorized([values = packed.data<T>(), count = packed.numel(), most = T(limit)] {
    int beyond = 0;
    for (int64_t i = 0; i < count; ++i) beyond |= !(math::abs(values[i]) <= most);
    return !beyond;
  });
}

// Labels that float32 cannot tell apart.
bool has_long_integers(const Tensor& tensor) {
  if (tensor.dtype() != DType::int32 && tensor.dtype() != DType::int64) return false;
  return !all_within<float>(Context().contiguous(tensor, DType::float32), 0x1p24 - 1);
}

void check_index(const SweepCall& call, int input) {
  if (!*call.inputs[input]) return;
  const Tensor packed = Context().contiguous(*call.inputs[input], DType::int64);
  const Span<int64_t> positions(packed.data<int64_t>(), packed.numel());
  const auto is_outside = [size = uint64_t(call.sizes[call.sizes.input(input).positions_on])](
                              int64_t position) { return uint64_t(position) >= size; };
  const bool has_any = vectorized([=] {
    int64_t found = 0;
    for (const int64_t position : positions) found |= is_outside(position);
    return found != 0;
  });
  if (!has_any) return;
  int64_t worst = INT64_MIN;
  for (const int64_t position : positions) {
    if (is_outside(position)) worst = std::max(worst, position);
  }
  refuse_index(call.sizes, input, worst);
}

bool run_stages(const SweepCall& call, bool rehearses) {
  const Op& op = call.sizes.op();
  Run run{call, Space(call), {}, {}, rehearses};
  run.results.resize(call.schedule.results.size());
  for (size_t i = 0; i < op.inputs.size(); ++i) {
    const Tensor& input = *call.inputs[i];
    const bool is_read = input && !op.inputs[i].has(kShapeOnly);
    if (is_read && call.dtype == DType::float32 && !op.inputs[i].has(kAsGiven | kTruth) &&
        has_long_integers(input)) {
      return false;
    }
    run.inputs.push_back(is_read ? run.space.view_of(input, call.sizes.input(i))
                                 : View::zeros(call.dtype));
  }
  Flags needed = sweeps::needed_results(
      run, [&](const Tensor& saved, double limit) { return is_trusted(saved, call.dtype, limit); });
  for (const Stage& stage : call.schedule.stages) {
    const Flags wanted = sweeps::wanted_in(run, stage, needed);
    const auto own = sweeps::sweeps_for(call.schedule, stage.sweeps, wanted);
    if (!own.empty() && !run_stage(run, stage.tiled, {own.data(), own.size()}, wanted))
      return false;
    // A sweep may be in several stages, but a total is added to once.
    for (size_t i = 0; i < needed.size(); ++i) {
      const int output = call.schedule.results[i].output;
      if (wanted[i] && output >= 0 && Context().accumulates(call.outputs[output]))
        needed[i] = false;
    }
  }
  for (size_t i = 0; i < needed.size(); ++i) {
    const int input = call.schedule.results[i].checks;
    if (input < 0) continue;
    // A check that is made of no position is a constant, in the call's own dtype.
    if (!(call.schedule.results[i].flags & kExact)) continue;
    const double worst = *reinterpret_cast<const double*>(run.results[i].data);
    if (worst > -__builtin_inf()) refuse_index(call.sizes, input, worst);
  }
  return true;
}

}  // namespace

bool is_trusted(const Tensor& saved, DType dtype, double limit) {
  const bool is_double = saved.dtype() == DType::float64;
  if (!is_double && (saved.dtype() != DType::float32 || dtype != DType::float32)) return false;
  return limit == __builtin_inf() ||
         (is_double ? all_within<double> : all_within<float>)(saved, limit);
}

bool run_schedule(const SweepCall& call) {
  for (const int input : call.schedule.indices) check_index(call, input);
  const bool adds = std::any_of(call.outputs, call.outputs + call.sizes.op().outputs.size(),
                                [](const Tensor* each) { return Context().accumulates(each); });
  return adds ? sweeps::run_into_totals(call, run_stages) : run_stages(call, false);
}

}  // namespace opwright::detail
