// Running a schedule: which sweeps this call needs, and then each stage in turn.
#include <algorithm>

#include "cpu/sweeps/stage.h"
#include "opwright/context.h"

namespace opwright::detail {
namespace {

using Flags = SmallVector<bool, 32>;

// Marks what the wanted outputs are made from. A saved result that can be trusted takes the place
// of its sweep.
Flags needed_sweeps(Run& run) {
  const SweepCall& call = run.call;
  const Span<Sweep> sweeps = call.schedule.sweeps;
  Flags needed(sweeps.size(), false);
  for (size_t i = sweeps.size(); i-- > 0;) {
    const Sweep& sweep = sweeps[i];
    needed[i] |= sweep.checks >= 0 || (sweep.output >= 0 && call.outputs[sweep.output]);
    if (needed[i] && sweep.saved >= 0 &&
        is_trusted(*call.inputs[sweep.saved], call.dtype, sweep.saved_limit)) {
      run.results[i] =
          sweep.flags & kRecallsZero ? View::zeros(call.dtype) : run.inputs[sweep.saved];
      needed[i] = false;
    }
    for (const Read& read : sweep.reads) {
      if (read.source == Read::kResult) needed[read.number] |= needed[i];
    }
  }
  return needed;
}

template <typename T>
bool all_within(const Tensor& tensor, double limit) {
  const Tensor packed = Context().contiguous(tensor);
  return vectorized([values = packed.data<T>(), count = packed.numel(), most = T(limit)] {
    int beyond = 0;
    for (int64_t i = 0; i < count; ++i) beyond |= !(math::abs(values[i]) <= most);
    return !beyond;
  });
}

}  // namespace

bool is_trusted(const Tensor& saved, DType dtype, double limit) {
  if (saved.dtype() == DType::float64) return all_within<double>(saved, limit);
  return saved.dtype() == dtype && dtype == DType::float32 && all_within<float>(saved, limit);
}

bool run_schedule(const SweepCall& call) {
  const Op& op = call.sizes.op();
  Run run{call, Space(call), {}, std::vector<View>(call.schedule.sweeps.size())};
  run.inputs.reserve(op.inputs.size());
  for (size_t i = 0; i < op.inputs.size(); ++i) {
    const Tensor& input = *call.inputs[i];
    const bool is_read = input && !op.inputs[i].has(kShapeOnly);
    run.inputs.push_back(is_read ? run.space.view_of(input, call.sizes.input(i))
                                 : View::zeros(call.dtype));
  }
  const Flags needed = needed_sweeps(run);
  for (const Stage& stage : call.schedule.stages) {
    // A sweep may be in several stages, and be needed for the results of only some.
    Flags used(needed.size(), false);
    SmallVector<int, 16> sweeps;
    for (size_t k = stage.sweeps.size(); k-- > 0;) {
      const int i = stage.sweeps[k];
      const Sweep& sweep = call.schedule.sweeps[i];
      const bool leaves = sweep.output >= 0 || sweep.flags & kWhole;
      if (!needed[i] || !(leaves || used[i]) || run.results[i].dtype != DType::undefined) continue;
      sweeps.push_back(i);
      for (const Read& read : sweep.reads) {
        if (read.source == Read::kResult) used[read.number] = true;
      }
    }
    std::reverse(sweeps.begin(), sweeps.end());
    if (!sweeps.empty() && !run_stage(run, stage.tiled, {sweeps.data(), sweeps.size()}))
      return false;
    for (const int i : sweeps) {
      const int input = call.schedule.sweeps[i].checks;
      const double worst = input < 0 ? 0 : *reinterpret_cast<const double*>(run.results[i].data);
      if (input >= 0 && worst > -__builtin_inf()) refuse_index(call.sizes, input, worst);
    }
  }
  return true;
}

}  // namespace opwright::detail
