#include "cpu/sweeps/totals.h"

#include <algorithm>

#include "cpu/sweeps/tiling.h"
#include "opwright/context.h"

namespace opwright::detail::sweeps {
namespace {

bool may_fail_late(const SweepCall& call) {
  const bool is_narrow = call.dtype == DType::float32;
  for (const Result& result : call.schedule.results) {
    if (result.checks >= 0 || (is_narrow && result.flags & (kWatched | kMagnified))) return true;
  }
  const auto may_overflow = [&](const Sweep& sweep) {
    return sweep.element >= 0 && call.loops[sweep.element].may_overflow;
  };
  return is_narrow &&
         std::any_of(call.schedule.sweeps.begin(), call.schedule.sweeps.end(), may_overflow);
}

// Whether a sweep reads the output, or visits its elements in several tiles.
bool is_revisited(const Schedule& schedule, int output) {
  for (const Stage& stage : schedule.stages) {
    for (const int number : stage.sweeps) {
      const Sweep& sweep = schedule.sweeps[number];
      for (const Read& read : sweep.reads) {
        if (read.source == Read::kResult && schedule.results[read.number].output == output) {
          return true;
        }
      }
      for (int i = sweep.first; i < sweep.first + sweep.count; ++i) {
        if (schedule.results[i].output == output && stage.tiled & ~sweep.space) return true;
      }
    }
  }
  return false;
}

}  // namespace

bool run_into_totals(const SweepCall& given, bool (*run)(const SweepCall&, bool rehearses)) {
  const Context ctx;
  const size_t count = given.sizes.op().outputs.size();
  const bool may_fail = may_fail_late(given);
  TensorList staged(count);
  TensorPointers outputs(given.outputs, given.outputs + count);
  bool rehearses = false;
  for (size_t i = 0; i < count; ++i) {
    if (!ctx.accumulates(outputs[i])) continue;
    const Tensor& total = *outputs[i];
    // A block's worth is no more than the run's own buffers hold.
    const bool is_cheap = total.numel() <= kBlockPoints || impl(total).adding == Adding::kQuickly;
    if ((may_fail && is_cheap) || is_revisited(given.schedule, i)) {
      outputs[i] = &(staged[i] = ctx.empty(total.shape(), widened(total.dtype())));
    } else {
      rehearses = may_fail;
    }
  }
  SweepCall call = given;
  call.outputs = outputs.data();
  if ((rehearses && !run(call, true)) || !run(call, false)) return false;
  for (size_t i = 0; i < count; ++i) {
    if (staged[i]) ctx.add(staged[i], given.outputs[i]);
  }
  return true;
}

}  // namespace opwright::detail::sweeps
