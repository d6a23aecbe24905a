// Running a schedule on a device: each stage as one launch, or sweep by sweep where that is better.
#include <algorithm>

#include "core/strided.h"
#include "cpu/sweeps/needs.h"
#include "cuda/device.h"
#include "cuda/launch.h"

namespace opwright::detail::cuda {
namespace {

using sweeps::Flags;

// A stage with fewer tiles than this, each of more points than that, would leave most of a GPU
// idle.
constexpr int64_t kFewTiles = 64;
constexpr int64_t kManyPoints = 1 << 16;
// Far outside any tensor, and far from overflowing.
constexpr double kFarthestOffset = 0x1p60;

thread_local const Tensor* pending_restart = nullptr;

int* address_of(const Tensor& flag) {
  return flag ? reinterpret_cast<int*>(bytes_of(flag)) : nullptr;
}

class Runner {
 public:
  Runner(const Context& ctx, const SweepCall& call, const StageKernel& kernel, Tensor condition)
      : ctx_(ctx),
        schedule_(call.schedule),
        kernel_(kernel),
        condition_(std::move(condition)),
        run_{call, sweeps::Space(call), {}, {}},
        space_(run_.space) {
    run_.results.resize(schedule_.results.size());
  }

  // Gives the flag that asks for a restart, if anything may set it.
  Tensor run() {
    const SweepCall& call = run_.call;
    const auto is_empty = [](const Tensor* each) { return !each || each->numel() == 0; };
    const bool has_output =
        !std::all_of(call.outputs, call.outputs + call.sizes.op().outputs.size(), is_empty);
    if (has_output) {
      view_inputs();
      const Flags needed = sweeps::needed_results(
          run_, [&](const Tensor& saved, double limit) { return trusts(saved, limit); });
      for (size_t i = 0; i < needed.size(); ++i) {
        if (needed[i] &&
            (kernel_.may_overflow || schedule_.results[i].flags & (kWatched | kMagnified)))
          restart();
      }
      for (const Stage& stage : schedule_.stages)
        run_stage(stage, sweeps::wanted_in(run_, stage, needed));
    }
    if (!condition_) check_indices();
    return restart_;
  }

 private:
  // Undefined in float64.
  const Tensor& restart() {
    if (!restart_ && kernel_.dtype == DType::float32) restart_ = new_flag(ctx_);
    return restart_;
  }

  void view_inputs() {
    const Op& op = run_.call.sizes.op();
    for (size_t i = 0; i < op.inputs.size(); ++i) {
      Tensor input = op.inputs[i].has(kShapeOnly) ? Tensor() : *run_.call.inputs[i];
      if (input.dtype() == DType::float64 && op.inputs[i].has(kTruth))
        input = ctx_.contiguous(input, DType::boolean);
      // Labels that float32 cannot tell apart.
      const bool is_long = input.dtype() == DType::int32 || input.dtype() == DType::int64;
      if (is_long && !op.inputs[i].has(kAsGiven | kTruth) && restart())
        flag_beyond(ctx_, input, 0x1p24 - 1, restart_);
      run_.inputs.push_back(input ? space_.view_of(input, run_.call.sizes.input(i))
                                  : View::zeros(kernel_.dtype));
    }
  }

  // In float32 a statistic serves at once, and the call restarts if it should not have.
  bool trusts(const Tensor& saved, double limit) {
    if (saved.dtype() != DType::float64 && saved.dtype() != kernel_.dtype) return false;
    if (limit == __builtin_inf()) return true;
    if (restart()) flag_beyond(ctx_, saved, limit, restart_);
    return restart_.defined();
  }

  void run_stage(const Stage& stage, const Flags& wanted) {
    const auto sweeps = sweeps::sweeps_for(schedule_, stage.sweeps, wanted);
    if (sweeps.empty()) return;
    const DimSet tiled = space_.dims_of(stage.tiled);
    const int64_t tiles = space_.points(tiled);
    bool has_scatter = false, has_cycle = false, is_coarse = false;
    for (const int number : sweeps) {
      const Sweep& sweep = schedule_.sweeps[number];
      has_scatter |= scatters(sweep, wanted);
      has_cycle |= sweep.recurrence.axis >= 0;
      is_coarse |=
          tiles < kFewTiles && space_.points(space_.dims_of(sweep.space) & ~tiled) > kManyPoints;
    }
    if (!has_scatter && (has_cycle || !is_coarse)) {
      Job job = job_for({sweeps.data(), sweeps.size()}, wanted, false);
      job.tiled = tiled;
      return cuda::run(std::move(job));
    }
    for (const int *first = sweeps.begin(), *end; first != sweeps.end(); first = end) {
      const Recurrence& own = schedule_.sweeps[*first].recurrence;
      end = std::find_if(first + 1, sweeps.end(), [&](int other) {
        return own.axis < 0 || schedule_.sweeps[other].recurrence.first != own.first;
      });
      run_apart(job_for({first, size_t(end - first)}, wanted, true), tiled);
    }
  }

  bool scatters(const Sweep& sweep, const Flags& wanted) const {
    for (int i = sweep.first; i < sweep.first + sweep.count; ++i) {
      if (wanted[i] && schedule_.results[i].targets.size()) return true;
    }
    return false;
  }

  static void run_alone(Job job, Step step) {
    job.tiled = step.dims;
    for (const Write& write : step.writes)
      job.tiled &= write.flags & kInOrder ? ~write.folded : ~0u;
    step.along = -1;
    step.is_carried = false;
    job.steps = {std::move(step)};
    cuda::run(std::move(job));
  }

  // One sweep, or those of one recurrence, whose results are all whole.
  static void run_apart(Job job, DimSet tiled) {
    Step& first = job.steps[0];
    const int along = first.along;
    if (along < 0) return run_alone(job, first);
    const auto is_scatter = [](const Write& write) { return write.is_scatter(); };
    const auto has_scatter = [&](const Step& step) {
      return std::any_of(step.writes.begin(), step.writes.end(), is_scatter);
    };
    job.tiled = tiled;
    if (std::none_of(job.steps.begin(), job.steps.end(), has_scatter))
      return cuda::run(std::move(job));
    if (first.is_carried) {
      Step rest = first;
      for (size_t i = 0; i < first.writes.size(); ++i)
        (is_scatter(first.writes[i]) ? first : rest).writes[i] = {};
      cuda::run(job);
      return run_alone(job, rest);
    }
    // Blocks can wait for each other only between launches.
    const int64_t length = std::exchange(job.sizes[along], 1);
    for (int64_t done = 0; done < length; ++done) {
      job.begin[along] = first.is_backwards ? length - 1 - done : done;
      for (const Step& step : job.steps) run_alone(job, step);
    }
  }

  Job job_for(Span<int> sweeps, const Flags& wanted, bool keeps_whole) {
    Job job{ctx_, kernel_, space_.rank(), space_.sizes(), space_.sizes()};
    job.condition = address_of(condition_);
    job.restart = address_of(restart_);
    std::vector<int> locals(schedule_.results.size(), -1);
    for (const int number : sweeps) {
      const Sweep& sweep = schedule_.sweeps[number];
      Step& step = job.steps.emplace_back(Step{sweep.element, space_.dims_of(sweep.space)});
      describe_recurrence(sweep, wanted, &step);
      for (int i = sweep.first; i < sweep.first + sweep.count; ++i) {
        const Result& result = schedule_.results[i];
        Write& write = step.writes.emplace_back();
        write.reads = result.reads;
        if (!wanted[i] ||
            (result.flags & kOnlyCarried && step.state_read >= 0 && !has_fold(sweep, wanted)))
          continue;
        write = {{.moves = moves_of(result.targets)},
                 result.fold,
                 space_.dims_of(result.folded),
                 result.reads,
                 result.flags};
        DimSet dims = step.dims & ~write.folded;
        for (const Move& move : write.target.moves) dims |= 1 << move.dim;
        const DType dtype = result.flags & kExact ? DType::float64 : kernel_.dtype;
        const DimSet along = sweep.along < 0 ? 0 : space_.dims_of(1 << sweep.along) & dims;
        const int fastest = dims ? 31 - __builtin_clz(along ? along : dims) : -1;
        if (result.output >= 0) {
          write.target.view = sweeps::output_of(run_, result);
        } else if (keeps_whole || result.flags & kWhole) {
          View& view = write.target.view;
          view.tensor = ctx_.empty({job.pack(dims, job.sizes, fastest, 1, &view.strides)},
                                   view.dtype = dtype);
          view.data = bytes_of(view.tensor);
          run_.results[i] = view;
        } else {
          write.target.local = locals[i] = job.locals.size();
          job.locals.push_back({dims, dtype, fastest});
        }
      }
    }
    for (size_t i = 0; i < sweeps.size(); ++i) {
      for (const Read& read : schedule_.sweeps[sweeps[i]].reads)
        job.steps[i].reads.push_back(access_of(read, locals));
    }
    return job;
  }

  // Whether a second pass will read its states. An output may be summed along `...`.
  bool has_fold(const Sweep& sweep, const Flags& wanted) const {
    for (int i = sweep.first; i < sweep.first + sweep.count; ++i) {
      const Result& result = schedule_.results[i];
      if (!wanted[i]) continue;
      if (result.fold != Fold::none) return true;
      if (result.output >= 0 &&
          space_.spread_dims(sweeps::output_of(run_, result)) & space_.dims_of(sweep.space))
        return true;
    }
    return false;
  }

  void describe_recurrence(const Sweep& sweep, const Flags& wanted, Step* step) const {
    const Recurrence& recurrence = sweep.recurrence;
    if (recurrence.axis < 0) return;
    step->along = space_.dim_of(recurrence.axis);
    step->cycle = recurrence.first;
    step->is_backwards = recurrence.is_backwards;
    step->is_carried = recurrence.is_carried;
    const auto is_own = [&](const Read& read) {
      return read.source == Read::kResult && read.number >= sweep.first &&
             read.number < sweep.first + sweep.count;
    };
    const Read* own = std::find_if(sweep.reads.begin(), sweep.reads.end(), is_own);
    if (!recurrence.is_carried || std::count_if(own, sweep.reads.end(), is_own) != 1) return;
    if (std::abs(moves_of(own->subscripts)[0].offset) != 1 ||
        schedule_.results[own->number].flags & kExact)
      return;
    // If it is known already, it is read like any other result.
    if (!wanted[own->number]) return;
    step->state_read = own - sweep.reads.begin();
    step->state_write = own->number - sweep.first;
    // A scan's bits depend on its tile, and a tie must be found again in another.
    const auto is_extreme = [](const Result& each) {
      return each.fold > Fold::sum && each.checks < 0;
    };
    step->is_linear = recurrence.is_linear &&
                      std::none_of(schedule_.results.begin(), schedule_.results.end(), is_extreme);
  }

  Access access_of(const Read& read, const std::vector<int>& locals) const {
    if (read.source == Read::kPosition) return {.position = space_.dim_of(read.number)};
    if (read.source == Read::kResult && locals[read.number] >= 0) {
      return {.local = locals[read.number], .moves = moves_of(read.subscripts)};
    }
    const View& view = run_.view_of(read);
    return view.tensor ? Access{.view = view, .moves = moves_of(read.subscripts)} : Access();
  }

  std::vector<Move> moves_of(Span<Subscript> subscripts) const {
    std::vector<Move> moves;
    for (const Subscript& each : subscripts) {
      Move& move = moves.emplace_back(
          Move{space_.dim_of(each.axis), space_.dims_of(each.plus), space_.dims_of(each.minus)});
      if (each.offset >= 0)
        move.offset = std::clamp(run_.call.offsets[each.offset], -kFarthestOffset, kFarthestOffset);
      // An index that is absent holds zeros.
      if (each.index >= 0 && run_.inputs[each.index].tensor) move.index = run_.inputs[each.index];
    }
    return moves;
  }

  void check_indices() {
    for (const int input : schedule_.indices) {
      if (const Tensor& index = *run_.call.inputs[input]) check(input, ctx_.contiguous(index));
    }
    for (size_t i = 0; i < schedule_.results.size(); ++i) {
      const Result& result = schedule_.results[i];
      if (result.checks >= 0 && result.flags & kExact && run_.knows(i))
        check(result.checks, run_.results[i].tensor);
    }
  }

  void check(int input, const Tensor& positions) {
    const Sizes& sizes = run_.call.sizes;
    const Fault fault{&sizes.op(), sizes[sizes.input(input).positions_on], 0, input, 0};
    IndexCheck check{bytes_of(positions),
                     positions.dtype(),
                     positions.numel(),
                     fault,
                     Device::of(ctx_.place()).fault_record(),
                     address_of(restart_)};
    for (size_t i = 0; i < std::min<size_t>(sizes.op().outputs.size(), IndexCheck::kMostOutputs);
         ++i) {
      const Tensor* output = run_.call.outputs[i];
      if (!output || !is_floating(output->dtype()) || !output->is_contiguous()) continue;
      check.outputs[i] = bytes_of(*output);
      check.output_bytes[i] = output->numel() * size_of(output->dtype());
    }
    driver().check_index(check, ctx_.stream());
  }

  const Context& ctx_;
  const Schedule& schedule_;
  const StageKernel& kernel_;
  const Tensor condition_;
  Tensor restart_;
  sweeps::Run run_;
  const sweeps::Space& space_;
};

}  // namespace

Restart::Restart(Tensor flag) : flag_(std::move(flag)) { pending_restart = &flag_; }
Restart::~Restart() { pending_restart = nullptr; }

Restart launch_schedule(const Context& ctx, const SweepCall& call, const StageKernel& kernel) {
  return Restart(Runner(ctx, call, kernel, pending_restart ? *pending_restart : Tensor()).run());
}

}  // namespace opwright::detail::cuda
