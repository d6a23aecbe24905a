// Running a schedule: which sweeps this call needs, and then each stage in turn.
#include <algorithm>
#include <numeric>

#include "cpu/sweeps/stage.h"
#include "opwright/context.h"

namespace opwright::detail {
namespace {

using sweeps::Flags, sweeps::Run, sweeps::Space, sweeps::View;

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

// Marks what the wanted outputs are made from. A saved result that can be trusted is known at once.
Flags needed_results(Run& run) {
  const SweepCall& call = run.call;
  const Schedule& schedule = call.schedule;
  Flags needed(schedule.results.size(), false);
  SmallVector<int, 16> all(schedule.sweeps.size());
  std::iota(all.begin(), all.end(), 0);
  mark_backwards(schedule, {all.data(), all.size()}, needed, [&](int i) {
    const Result& result = schedule.results[i];
    needed[i] |= result.checks >= 0 || (result.output >= 0 && call.outputs[result.output]);
    if (!needed[i] || run.knows(i)) return false;
    if (result.saved < 0 ||
        !is_trusted(*call.inputs[result.saved], call.dtype, result.saved_limit)) {
      return true;
    }
    run.results[i] =
        result.flags & kRecallsZero ? View::zeros(call.dtype) : run.inputs[result.saved];
    return false;
  });
  return needed;
}

// A sweep may be in several stages, and each wants only the results that it uses or leaves behind.
bool run_wanted(Run& run, const Stage& stage, const Flags& needed) {
  const Schedule& schedule = run.call.schedule;
  Flags wanted(needed.size(), false);
  mark_backwards(schedule, stage.sweeps, wanted, [&](int i) {
    const Result& result = schedule.results[i];
    const bool is_left = result.output >= 0 || result.flags & kWhole;
    return wanted[i] = needed[i] && (is_left || wanted[i]) && !run.knows(i);
  });
  for (size_t i = 0; i < wanted.size(); ++i) wanted[i] &= !run.knows(i);
  const auto sweeps = sweeps::sweeps_for(schedule, stage.sweeps, wanted);
  return sweeps.empty() || run_stage(run, stage.tiled, {sweeps.data(), sweeps.size()}, wanted);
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

}  // namespace

bool is_trusted(const Tensor& saved, DType dtype, double limit) {
  const bool is_double = saved.dtype() == DType::float64;
  if (!is_double && (saved.dtype() != DType::float32 || dtype != DType::float32)) return false;
  return limit == __builtin_inf() ||
         (is_double ? all_within<double> : all_within<float>)(saved, limit);
}

bool run_schedule(const SweepCall& call) {
  const Op& op = call.sizes.op();
  for (const int input : call.schedule.indices) check_index(call, input);
  Run run{call, Space(call), {}, {}};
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
  const Flags needed = needed_results(run);
  for (const Stage& stage : call.schedule.stages) {
    if (!run_wanted(run, stage, needed)) return false;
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

}  // namespace opwright::detail
