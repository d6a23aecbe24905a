#include "cpu/sweeps/stage.h"

#include <algorithm>
#include <atomic>
#include <cfenv>

#include "core/strided.h"
#include "core/tensor_memory.h"
#include "cpu/sweeps/folds.h"
#include "cpu/sweeps/plan.h"
#include "opwright/parallel.h"

namespace opwright::detail::sweeps {
namespace {

// Only the CPU's flag tells a sum that has underflowed from one whose addends are zero.
class Underflows {
 public:
  explicit Underflows(const StagePlan& plan) {
    for (const Step& step : plan.steps()) {
      for (const Sink& sink : step.sinks) matter_ |= sink.result && sink.result->flags & kMagnified;
    }
  }

  bool in_this_tile() const { return matter_ && std::fetestexcept(FE_UNDERFLOW); }
  bool in_any_tile() const { return seen_; }

  void start_tile() const {
    if (in_this_tile()) std::feclearexcept(FE_UNDERFLOW);
  }
  void end_tile() {
    if (in_this_tile()) seen_ = true;
  }

 private:
  bool matter_ = false;
  std::atomic<bool> seen_ = false;
};

bool is_unsafe(const Sink& sink, const char* sums, bool has_underflowed) {
  const uint32_t flags = sink.result->flags;
  const bool may_be_faint = has_underflowed && flags & kMagnified;
  return sink.dtype == DType::float32 && (may_be_faint || flags & kWatched) &&
         has_sum_outside(sink.target.view.dtype, sums, sink.count,
                         may_be_faint ? 1 / kLargestSafeSum : 0,
                         flags & kWatched ? kLargestSafeSum : __builtin_inf());
}

bool run_tile(const Run& run, const StagePlan& plan, Cursor& cursor, const PerDim& extents,
              int64_t part, Underflows& underflows) {
  const auto each_local_fold = [&](Span<Step> steps, const auto& visit) {
    for (const Step& step : steps) {
      for (const Sink& sink : step.sinks) {
        if (sink.fold != Fold::none && sink.target.kind == Source::kTile)
          visit(sink, sink.target.start(cursor));
      }
    }
  };
  bool is_sound = true;
  underflows.start_tile();
  const Span<Step> all = plan.steps();
  for (const Step *first = all.begin(), *end; first != all.end(); first = end) {
    const Recurrence& recurrence = first->recurrence();
    end = std::find_if(first + 1, all.end(), [&](const Step& each) {
      return recurrence.axis < 0 || each.recurrence().first != recurrence.first;
    });
    const Span<Step> steps(first, end - first);
    const auto run_steps = [&] {
      for (const Step& step : steps) {
        if (!(step.dims & run.space.empty_dims())) is_sound &= step.run(cursor, extents, part);
      }
    };
    each_local_fold(steps, [](const Sink& sink, char* data) {
      fill_identity(sink.fold, sink.target.view.dtype, data, sink.count);
    });
    if (recurrence.axis < 0 || recurrence.is_carried) {
      run_steps();
    } else {
      const int dim = run.space.dim_of(recurrence.axis);
      for (int64_t done = 0, length = extents[dim]; done < length; ++done) {
        cursor.at[dim] = recurrence.is_backwards ? length - 1 - done : done;
        run_steps();
      }
      cursor.at[dim] = 0;
    }
    each_local_fold(steps, [&](const Sink& sink, char* data) {
      is_sound &= !is_unsafe(sink, data, underflows.in_this_tile());
    });
  }
  underflows.end_tile();
  return is_sound;
}

bool run_parts(const Run& run, const StagePlan& plan, int64_t first, int64_t end,
               Underflows& underflows) {
  const Tiling& tiling = plan.tiling();
  const Tensor scratch = plan.new_scratch();
  Cursor cursor{bytes_of(scratch), run.space.rank(), {}, {}};
  PerDim extents = tiling.extents();
  for (int64_t part = first; part < end; ++part) {
    const int64_t last = tiling.first_tile(part + 1);
    for (int64_t tile = tiling.first_tile(part); tile < last; ++tile) {
      tiling.locate(tile, cursor.tile, extents);
      for (int dim = 0; dim < cursor.rank; ++dim) cursor.at[dim] = cursor.tile[dim];
      if (!run_tile(run, plan, cursor, extents, part, underflows)) return false;
    }
  }
  return true;
}

// Folds the parts' copies into the first.
void join_copies(const Sink& sink) {
  const View& view = sink.target.view;
  const int64_t item = size_of(view.dtype);
  parallel_for(sink.count, grain_for(sink.copies), [&](int64_t first, int64_t end) {
    for (int64_t at = first; at < end; at += kBlockPoints) {
      char* const own = view.data + at * item;
      fold_block({sink.fold, view.dtype, own + sink.count * item, sink.copies - 1,
                  std::min(kBlockPoints, end - at), sink.count, view.dtype, own, 0, 1});
    }
  });
}

// Segments are read in no order, so a smaller table is a quicker one.
View kept(const Run& run, const Sink& sink) {
  const View& sums = sink.target.view;
  if (sink.result->targets.size() == 0 || sums.dtype == sink.dtype) return sums;
  View narrow = run.space.new_view(sink.dims, sink.dtype, run.space.spare());
  narrow.strides = sums.strides;
  run.space.copy(sums, narrow);
  return narrow;
}

bool carry_out(Run& run, StagePlan& plan) {
  plan.lay_out();
  std::atomic<bool> is_sound = true;
  Underflows underflows(plan);
  parallel_for(plan.tiling().parts(), 1, [&](int64_t first, int64_t end) {
    if (!run_parts(run, plan, first, end, underflows)) is_sound = false;
  });
  for (const Step& step : plan.steps()) {
    for (const Sink& sink : step.sinks) {
      if (!sink.result || sink.target.kind == Source::kTile) continue;
      if (sink.copies > 1) join_copies(sink);
      if (sink.result->output < 0) {
        run.results[sink.result - run.call.schedule.results.begin()] = kept(run, sink);
        if (is_unsafe(sink, sink.target.view.data, underflows.in_any_tile())) return false;
      } else if (!same_tensor(sink.target.view.tensor, *run.call.outputs[sink.result->output])) {
        run.space.copy(sink.target.view, plan.output_of(*sink.result));
      }
    }
  }
  return is_sound;
}

}  // namespace

bool run_stage(Run& run, AxisSet tiled, Span<int> sweeps, const Flags& wanted) {
  if (StagePlan together(run, tiled, sweeps, wanted, false); !together.tiling().is_too_coarse()) {
    return carry_out(run, together);
  }
  for (const int& sweep : sweeps) {
    const AxisSet axes = unordered_axes(run.call.schedule, run.call.schedule.sweeps[sweep]);
    StagePlan alone(run, axes, {&sweep, 1}, wanted, true);
    if (!carry_out(run, alone)) return false;
  }
  return true;
}

}  // namespace opwright::detail::sweeps
