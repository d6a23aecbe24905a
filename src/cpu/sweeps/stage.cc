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

class TileRunner {
 public:
  TileRunner(const Run& run, const StagePlan& plan, Cursor& cursor, PerDim& extents, int64_t part,
             Underflows& underflows)
      : run_(run),
        plan_(plan),
        chunks_(plan.chunks()),
        cursor_(cursor),
        extents_(extents),
        part_(part),
        underflows_(underflows) {}

  bool run() {
    underflows_.start_tile();
    chunks_ ? run_chunks() : run_all();
    underflows_.end_tile();
    return is_sound_;
  }

 private:
  void run_chunks() {
    const int dim = chunks_->dim;
    for (int64_t done = 0; done < chunks_->count && is_sound_; ++done) {
      is_first_ = done == 0;
      is_last_ = done == chunks_->count - 1;
      cursor_.at[dim] = cursor_.tile[dim] = chunks_->start(done);
      extents_[dim] = std::min(chunks_->length, run_.space.size(dim) - cursor_.tile[dim]);
      each_state([&](const Sink& sink) { chunks_->resume(sink, cursor_, extents_); });
      run_all();
      each_state([&](const Sink& sink) { chunks_->suspend(sink, cursor_, extents_); });
    }
  }

  void run_all() {
    const Span<Step> all = plan_.steps();
    for (const Step *first = all.begin(), *end; first != all.end(); first = end) {
      const Recurrence& recurrence = first->recurrence();
      end = std::find_if(first + 1, all.end(), [&](const Step& each) {
        return recurrence.axis < 0 || each.recurrence().first != recurrence.first;
      });
      if (is_last_ || !chunks_->closes[first->sweep - run_.call.schedule.sweeps.begin()]) {
        run_together({first, static_cast<size_t>(end - first)});
      }
    }
  }

  // One step, or those of one recurrence.
  void run_together(Span<Step> steps) {
    each_local_fold(steps, is_first_, [](const Sink& sink, char* data) {
      fill_identity(sink.fold, sink.target.view.dtype, data, sink.count);
    });
    const Recurrence& recurrence = steps[0].recurrence();
    if (recurrence.axis < 0 || recurrence.is_carried) {
      run_each(steps);
    } else {
      const int dim = run_.space.dim_of(recurrence.axis);
      for (int64_t done = 0, length = extents_[dim]; done < length; ++done) {
        cursor_.at[dim] = cursor_.tile[dim] + (recurrence.is_backwards ? length - 1 - done : done);
        run_each(steps);
      }
      cursor_.at[dim] = cursor_.tile[dim];
    }
    each_local_fold(steps, is_last_, [&](const Sink& sink, char* data) {
      is_sound_ &= !is_unsafe(sink, data, underflows_.in_this_tile());
    });
  }

  void run_each(Span<Step> steps) {
    for (const Step& step : steps) {
      if (!(step.dims & run_.space.empty_dims())) is_sound_ &= step.run(cursor_, extents_, part_);
    }
  }

  // A fold over the steps lasts from the first chunk to the last.
  template <typename Visit>
  void each_local_fold(Span<Step> steps, bool with_lasting, const Visit& visit) const {
    for (const Step& step : steps) {
      for (const Sink& sink : step.sinks) {
        if (sink.fold == Fold::none || sink.target.kind != Source::kTile) continue;
        if (with_lasting || !has_dim(step.dims & ~sink.dims, chunks_->dim)) {
          visit(sink, sink.target.start(cursor_));
        }
      }
    }
  }

  template <typename Visit>
  void each_state(const Visit& visit) const {
    for (const Step& step : plan_.steps()) {
      for (const Sink& sink : step.sinks) {
        if (sink.result && sink.result->flags & kState) visit(sink);
      }
    }
  }

  const Run& run_;
  const StagePlan& plan_;
  const Chunks* const chunks_;
  Cursor& cursor_;
  PerDim& extents_;
  const int64_t part_;
  Underflows& underflows_;
  bool is_first_ = true;
  bool is_last_ = true;
  bool is_sound_ = true;
};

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
      if (!TileRunner(run, plan, cursor, extents, part, underflows).run()) return false;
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
      if (!sink.result || !sink.is_kept || sink.target.kind == Source::kTile) continue;
      if (sink.copies > 1) join_copies(sink);
      if (sink.result->output < 0) {
        run.results[sink.result - run.call.schedule.results.begin()] = kept(run, sink);
        if (is_unsafe(sink, sink.target.view.data, underflows.in_any_tile())) return false;
      } else if (!same_tensor(sink.target.view.tensor, *run.call.outputs[sink.result->output])) {
        run.space.copy(sink.target.view, output_of(run, *sink.result), sink.adds);
      }
    }
  }
  return is_sound;
}

bool run_in_chunks(Run& run, AxisSet tiled, Span<int> sweeps, const Flags& wanted,
                   const Chunks& chunks) {
  const Flags earlier = chunks.wanted_earlier(run, sweeps, wanted);
  if (const auto first = sweeps_for(run.call.schedule, sweeps, earlier); !first.empty()) {
    Chunks turned = chunks;
    turned.is_backwards = !chunks.is_backwards;
    StagePlan plan(run, tiled, {first.data(), first.size()}, earlier, false, &turned);
    if (!carry_out(run, plan)) return false;
  }
  StagePlan plan(run, tiled, sweeps, wanted, false, &chunks);
  return carry_out(run, plan);
}

}  // namespace

SmallVector<int, 16> sweeps_for(const Schedule& schedule, Span<int> sweeps, const Flags& wanted) {
  SmallVector<int, 16> found;
  for (const int k : sweeps) {
    const bool* first = wanted.begin() + schedule.sweeps[k].first;
    if (std::count(first, first + schedule.sweeps[k].count, true)) found.push_back(k);
  }
  return found;
}

bool run_stage(Run& run, AxisSet tiled, Span<int> sweeps, const Flags& wanted) {
  if (StagePlan together(run, tiled, sweeps, wanted, false); !together.tiling().is_too_coarse()) {
    const int64_t step_bytes = together.step_bytes();
    const auto chunks = step_bytes ? Chunks::of(run, sweeps, wanted, step_bytes) : std::nullopt;
    return chunks ? run_in_chunks(run, tiled, sweeps, wanted, *chunks) : carry_out(run, together);
  }
  for (const int& sweep : sweeps) {
    const AxisSet axes = unordered_axes(run.call.schedule, run.call.schedule.sweeps[sweep]);
    StagePlan alone(run, axes, {&sweep, 1}, wanted, true);
    if (!carry_out(run, alone)) return false;
  }
  return true;
}

}  // namespace opwright::detail::sweeps
