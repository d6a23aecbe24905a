#include "cpu/sweeps/needs.h"

#include <algorithm>
#include <numeric>

namespace opwright::detail::sweeps {
namespace {

void mark_reads(const Sweep& sweep, const Result& result, Flags& marks) {
  for (uint32_t bits = result.reads; bits; bits &= bits - 1) {
    const Read& read = sweep.reads[__builtin_ctz(bits)];
    if (read.source == Read::kResult) marks[read.number] = true;
  }
}

// Visits each result of some sweeps, the last sweep first, until that marks no more. A recurrence
// reads results that come after its reader.
template <typename Visit>
void mark_backwards(const Schedule& schedule, Span<int> sweeps, Flags& marks, const Visit& visit) {
  for (bool is_settled = false; !is_settled;) {
    const auto before = std::count(marks.begin(), marks.end(), true);
    bool has_recurrence = false;
    for (size_t k = sweeps.size(); k-- > 0;) {
      const Sweep& sweep = schedule.sweeps[sweeps[k]];
      has_recurrence |= sweep.recurrence.axis >= 0;
      for (int i = sweep.first; i < sweep.first + sweep.count; ++i) {
        if (visit(i)) mark_reads(sweep, schedule.results[i], marks);
      }
    }
    is_settled = !has_recurrence || before == std::count(marks.begin(), marks.end(), true);
  }
}

}  // namespace

Flags needed_results(Run& run, const std::function<bool(const Tensor&, double)>& trusts) {
  const SweepCall& call = run.call;
  const Schedule& schedule = call.schedule;
  Flags needed(schedule.results.size(), false);
  SmallVector<int, 16> all(schedule.sweeps.size());
  std::iota(all.begin(), all.end(), 0);
  mark_backwards(schedule, {all.data(), all.size()}, needed, [&](int i) {
    const Result& result = schedule.results[i];
    needed[i] |= result.checks >= 0 || (result.output >= 0 && call.outputs[result.output]);
    if (!needed[i] || run.knows(i)) return false;
    if (result.saved < 0 || !trusts(*call.inputs[result.saved], result.saved_limit)) return true;
    run.results[i] =
        result.flags & kRecallsZero ? View::zeros(call.dtype) : run.inputs[result.saved];
    return false;
  });
  return needed;
}

Flags wanted_in(const Run& run, const Stage& stage, const Flags& needed) {
  const Schedule& schedule = run.call.schedule;
  Flags wanted(needed.size(), false);
  mark_backwards(schedule, stage.sweeps, wanted, [&](int i) {
    const Result& result = schedule.results[i];
    const bool is_left = result.output >= 0 || result.flags & kWhole;
    return wanted[i] = needed[i] && (is_left || wanted[i]) && !run.knows(i);
  });
  for (size_t i = 0; i < wanted.size(); ++i) wanted[i] &= !run.knows(i);
  return wanted;
}

View output_of(const Run& run, const Result& result) {
  const SweepCall& call = run.call;
  View view = run.space.view_of(*call.outputs[result.output], call.sizes.output(result.output));
  for (const Fixed& each : result.at) {
    int64_t& stride = view.strides[run.space.dim_of(each.axis)];
    view.data += std::exchange(stride, 0) * each.position * size_of(view.dtype);
  }
  return view;
}

}  // namespace opwright::detail::sweeps
