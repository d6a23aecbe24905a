#include "cpu/sweeps/stage.h"

#include <algorithm>
#include <atomic>

#include "core/strided.h"
#include "cpu/sweeps/folds.h"
#include "cpu/sweeps/steps.h"
#include "cpu/sweeps/tiling.h"
#include "opwright/parallel.h"

namespace opwright::detail {
namespace {

constexpr int64_t kMostRows = 256;
constexpr int64_t kProductDepth = 512;
// A sum to which more blocks than this are added is kept in double.
constexpr int64_t kMostAddends = 64;

class StageRunner {
 public:
  // With `keeps_whole`, no result is kept for a tile alone.
  StageRunner(Run& run, AxisSet tiled, Span<int> sweeps, bool keeps_whole)
      : run_(run),
        space_(run.space),
        sweeps_(sweeps),
        outputs_(output_views()),
        demands_(demands(keeps_whole)),
        tiling_(space_, space_.dims_of(tiled), {demands_.data(), demands_.size()}) {}

  bool is_too_coarse() const { return tiling_.is_too_coarse(); }

  bool run() {
    steps_.reserve(sweeps_.size());
    for (size_t i = 0; i < sweeps_.size(); ++i) add_step(i);
    assign_streams();
    const int64_t values = reserve(most_values_);
    for (Step& step : steps_) step.values = values;
    parallel_for(tiling_.parts(), 1, [&](int64_t first, int64_t end) { run_parts(first, end); });
    for (size_t i = 0; i < steps_.size(); ++i) finish(i);
    return is_sound_;
  }

 private:
  const Sweep& sweep_at(size_t i) const { return run_.call.schedule.sweeps[sweeps_[i]]; }

  std::vector<View> output_views() const {
    std::vector<View> views(sweeps_.size());
    for (size_t i = 0; i < sweeps_.size(); ++i) {
      const int output = sweep_at(i).output;
      if (output < 0) continue;
      views[i] = space_.view_of(*run_.call.outputs[output], run_.call.sizes.output(output));
    }
    return views;
  }

  std::vector<Demand> demands(bool keeps_whole) const {
    std::vector<Demand> all;
    all.reserve(sweeps_.size());
    for (size_t i = 0; i < sweeps_.size(); ++i) {
      const Sweep& sweep = sweep_at(i);
      const bool is_output = sweep.output >= 0;
      Demand& demand = all.emplace_back();
      demand.dims = space_.dims_of(sweep.space);
      demand.kept = space_.dims_of(sweep.space & ~sweep.folded);
      demand.is_local = !is_output && !keeps_whole && !(sweep.flags & kWhole);
      demand.is_product = sweep.flags & kProduct;
      for (const Read& read : sweep.reads) {
        if (read.source == Read::kPosition || run_.view_of(read).dtype == DType::undefined)
          continue;
        demand.views.push_back(&run_.view_of(read));
      }
      if (is_output) demand.views.push_back(&outputs_[i]);
      if (is_summed_output(i)) demand.kept = space_.dims_of(outputs_[i]);
    }
    return all;
  }

  // The gradient of an input whose `...` was broadcast.
  bool is_summed_output(size_t i) const {
    return sweep_at(i).output >= 0 &&
           outputs_[i].tensor.numel() != space_.points(space_.dims_of(sweep_at(i).space));
  }

  int64_t reserve(int64_t bytes) {
    // With a line to spare, so that buffers of a round size do not compete for the same cache sets.
    return std::exchange(scratch_bytes_, scratch_bytes_ + (bytes + 63) / 64 * 64 + 64);
  }

  void add_step(size_t i) {
    const Sweep& sweep = sweep_at(i);
    Step& step = steps_.emplace_back();
    step.sweep = &sweep;
    step.loop = sweep.element < 0 ? nullptr : &run_.call.loops[sweep.element];
    step.dtype = run_.dtype_of(sweep);
    step.dims = demands_[i].dims;
    step.fold = is_summed_output(i) ? Fold::sum : sweep.fold;
    step.folded = step.dims & ~demands_[i].kept;
    step.row = step.depth = space_.spare();
    step.column = tiling_.column_among(step.dims);
    step.block.fill(1);
    step.feeds.reserve(sweep.reads.size());
    for (size_t k = 0; k < sweep.reads.size(); ++k) {
      const DType dtype = step.loop ? step.loop->dtypes[k] : step.dtype;
      step.feeds.push_back({source_of(sweep.reads[k], step), dtype, 0, 0, !step.loop});
    }
    sweep.flags& kProduct ? shape_product(step) : shape_block(step);
    for (int dim = 0; dim < space_.rank(); ++dim) {
      if (dim != step.row && dim != step.column && dim != step.depth) add_loop(step, dim);
    }
    for (const int dim : {step.row, step.column, step.depth}) add_loop(step, dim);
    for (Feed& feed : step.feeds) give_buffer(feed, step);
    most_values_ = std::max(
        most_values_, step.block[step.row] * whole_lanes(step.block[step.column]) * int64_t{8});
    set_target(step, i);
  }

  void add_loop(Step& step, int dim) const {
    if (has_dim(step.dims, dim) && tiling_.extents()[dim] > step.block[dim])
      step.loops.push_back(dim);
  }

  // The one with the longest run in a tile. Of equals, the fastest in memory.
  int longest_among(DimSet dims) const {
    int best = space_.spare();
    for (int dim = space_.rank() - 1; dim >= 0; --dim) {
      if (has_dim(dims, dim) && tiling_.extents()[dim] > tiling_.extents()[best]) best = dim;
    }
    return best;
  }

  void set_block(Step& step, int dim, int64_t most) const {
    step.block[dim] = std::max<int64_t>(std::min(tiling_.extents()[dim], most), 1);
  }

  void shape_block(Step& step) const {
    step.row = longest_among(step.dims & ~(1 << step.column));
    set_block(step, step.column, kBlockPoints);
    set_block(step, step.row,
              std::min(kMostRows, kBlockPoints / whole_lanes(step.block[step.column])));
    for (Feed& feed : step.feeds) feed.row = step.row, feed.column = step.column;
  }

  void shape_product(Step& step) const {
    DimSet varies[2];
    for (const int k : {0, 1}) {
      const Source& source = step.feeds[k].source;
      varies[k] = space_.dims_of(source.view);
      for (const Limit& limit : source.limits) {
        varies[k] |= limit.plus | limit.minus | space_.dims_of(limit.index);
      }
    }
    const DimSet kept = step.dims & ~step.folded;
    // Each side that does not exist gets a spare dimension of its own.
    const auto side = [&](DimSet dims, int number) {
      const int dim = longest_among(dims);
      return dim == space_.spare() ? dim + number : dim;
    };
    const int sides[] = {side(kept & varies[0] & ~varies[1], 0),
                         side(kept & varies[1] & ~varies[0], 1)};
    // The result is packed with the stage's column last, and otherwise in the order of the axes.
    const bool swaps =
        sides[0] == tiling_.column() || (sides[1] != tiling_.column() && sides[0] > sides[1]);
    step.row = sides[swaps];
    step.column = sides[!swaps];
    step.depth = side(step.folded, 2);
    set_block(step, step.row, kMostRows);
    set_block(step, step.column, kMostRows);
    set_block(step, step.depth, kProductDepth);
    for (const int k : {0, 1}) {
      Feed& feed = step.feeds[k];
      const bool is_deep = feed.source.view.strides[sides[k]] != 1;
      feed.row = is_deep ? sides[k] : step.depth;
      feed.column = is_deep ? step.depth : sides[k];
    }
  }

  Source source_of(const Read& read, const Step& step) {
    Source source;
    if (read.source == Read::kPosition) {
      source.kind = Source::kPosition;
      source.view.dtype = DType::float64;
      source.view.strides[space_.dim_of(read.number)] = 1;
      return source;
    }
    if (run_.view_of(read).dtype == DType::undefined) {
      source =
          steps_[std::find(sweeps_.begin(), sweeps_.end(), read.number) - sweeps_.begin()].target;
    } else {
      source.view = step.sweep->flags & kProduct ? run_.view_of(read) : at_hand(read, step);
    }
    if (read.subscripts.size() > 0) apply_subscripts(read, source);
    return source;
  }

  // A small tensor that would be gathered again and again is copied once, with the column last.
  const View& at_hand(const Read& read, const Step& step) {
    const View& view = run_.view_of(read);
    const int64_t stride = view.strides[step.column];
    if (stride == 0 || stride == 1) return view;
    if (view.tensor.numel() * kLanes > space_.points(step.dims) || !view.tensor.numel())
      return view;
    for (const Copy& copy : copies_) {
      if (copy.of == &view && copy.column == step.column) return copy.view;
    }
    const DType dtype =
        view.dtype == DType::float64 || is_integer(view.dtype) ? view.dtype : run_.call.dtype;
    return copies_.emplace_back(Copy{&view, step.column, space_.packed(view, dtype, step.column)})
        .view;
  }

  void apply_subscripts(const Read& read, Source& source) const {
    const PerDim strides = source.view.strides;
    for (const Subscript& each : read.subscripts) source.view.strides[space_.dim_of(each.axis)] = 0;
    for (const Subscript& each : read.subscripts) {
      const int own = space_.dim_of(each.axis);
      Limit limit{space_.size(own), 0, space_.dims_of(each.plus), space_.dims_of(each.minus)};
      if (each.index >= 0) {
        limit.index = run_.inputs[each.index];
        limit.index_stride = strides[own];
        source.limits.push_back(limit);
        continue;
      }
      // Far enough to be outside any tensor, and near enough not to overflow.
      if (each.offset >= 0)
        limit.offset = std::clamp(run_.call.offsets[each.offset], -0x1p56, 0x1p56);
      int64_t lowest = limit.offset, highest = limit.offset;
      for (int dim = 0; dim < space_.rank(); ++dim) {
        const int sign = has_dim(limit.plus, dim) - has_dim(limit.minus, dim);
        source.view.strides[dim] += sign * strides[own];
        (sign > 0 ? highest : lowest) += sign * (space_.size(dim) - 1);
      }
      source.offset += limit.offset * strides[own];
      if (lowest < 0 || highest >= limit.size) source.limits.push_back(limit);
    }
  }

  void give_buffer(Feed& feed, const Step& step) {
    const int64_t bytes = feed.buffer_bytes(step.block[feed.row], step.block[feed.column]);
    for (const Buffer& buffer : buffers_) {
      if (buffer.bytes >= bytes && buffer.step != &step && buffer.feed->is_like(feed)) {
        feed.buffer = buffer.feed->buffer;
        return;
      }
    }
    feed.buffer = reserve(bytes);
    buffers_.push_back({&feed, &step, bytes});
  }

  void set_target(Step& step, size_t i) {
    const Demand& demand = demands_[i];
    Source& target = step.target;
    if (step.fold == Fold::none && step.sweep->output >= 0) {
      target.view = outputs_[i];
      return;
    }
    const bool is_shared = !demand.is_local && tiling_.is_shared(demand.kept);
    const int64_t copies = is_shared ? tiling_.parts() : 1;
    const int64_t addends = space_.points(step.folded) / space_.points(step.folded, step.block);
    const bool is_long = step.fold == Fold::sum && addends / copies > kMostAddends;
    const DType dtype = target.view.dtype = is_long ? DType::float64 : step.dtype;
    const PerDim& extents = demand.is_local ? tiling_.extents() : space_.sizes();
    const bool is_output = step.sweep->output >= 0;
    const int64_t count =
        is_output ? outputs_[i].tensor.numel() : space_.points(demand.kept, extents);
    target.view.strides = is_output ? outputs_[i].strides
                                    : space_.packed_strides(demand.kept, extents, tiling_.column());
    if (demand.is_local) {
      target.kind = Source::kTile;
      target.scratch_offset = reserve(count * size_of(dtype));
      return;
    }
    target.view.tensor = Tensor::empty({copies, count}, dtype);
    target.view.data = bytes_of(target.view.tensor);
    step.part_stride = is_shared ? count : 0;
    if (step.fold != Fold::none) fill_identity(step.fold, dtype, target.view.data, copies * count);
  }

  // With several passes over a tile, memory would idle after the first. So each pass asks for the
  // next tile of one tensor.
  void assign_streams() {
    SmallVector<const View*, 8> streams;
    const PerDim& extents = tiling_.extents();
    const int64_t points = space_.points(tiling_.widest(), extents);
    if (steps_.size() == 1 || tiling_.points() < 16 * kBlockPoints) return;
    const PerDim contiguous = space_.packed_strides(tiling_.widest(), extents, tiling_.column());
    for (const Demand& demand : demands_) {
      for (const View* view : demand.views) {
        bool is_stream = std::find(streams.begin(), streams.end(), view) == streams.end();
        for (int dim = 0; dim < space_.rank(); ++dim) {
          is_stream &= contiguous[dim] == 0 || contiguous[dim] == view->strides[dim];
        }
        if (is_stream && view->tensor.numel() > points) streams.push_back(view);
      }
    }
    size_t next = 0;
    for (Step& step : steps_) {
      if (!step.loop || step.dims != tiling_.widest() || next == streams.size()) continue;
      step.stream.view = *streams[next++];
      step.stream_bytes = points * size_of(step.stream.view.dtype);
    }
  }

  void run_parts(int64_t first, int64_t end) {
    const Tensor scratch = Tensor::empty({scratch_bytes_}, DType::uint8);
    Cursor cursor{bytes_of(scratch), space_.rank(), {}, {}};
    for (const Buffer& buffer : buffers_) new (cursor.scratch + buffer.feed->buffer) BufferLabel{};
    SmallVector<int, 16> busy;
    for (size_t i = 0; i < steps_.size(); ++i) {
      const Source& target = steps_[i].target;
      if (space_.points(steps_[i].dims) > 0) {
        busy.push_back(i);
      } else if (target.kind == Source::kTile) {
        fill_identity(steps_[i].fold, target.view.dtype, target.start(cursor),
                      space_.points(demands_[i].kept, tiling_.extents()));
      }
    }
    PerDim extents = tiling_.extents();
    for (int64_t part = first; part < end; ++part) {
      const int64_t last = tiling_.first_tile(part + 1);
      for (int64_t tile = tiling_.first_tile(part); tile < last; ++tile) {
        tiling_.locate(tile, cursor.tile, extents);
        std::copy_n(cursor.tile.begin(), cursor.rank, cursor.at.begin());
        for (const int i : busy) {
          if (!steps_[i].run(cursor, extents, part)) is_sound_ = false;
        }
        if (!is_sound_.load(std::memory_order_relaxed)) return;
      }
    }
  }

  void finish(size_t i) {
    const Step& step = steps_[i];
    const View& view = step.target.view;
    if (step.target.kind == Source::kTile || (step.sweep->output >= 0 && step.fold == Fold::none))
      return;
    const int64_t count = view.tensor.dim(1), copies = view.tensor.dim(0),
                  item = size_of(view.dtype);
    if (copies > 1) {
      // In runs that the threads do not decide.
      const int64_t runs = (count + kBlockPoints - 1) / kBlockPoints;
      parallel_for(runs, grain_for(kBlockPoints * copies), [&](int64_t first, int64_t end) {
        for (int64_t at = first * kBlockPoints; at < std::min(count, end * kBlockPoints);
             at += kBlockPoints) {
          char* const own = view.data + at * item;
          fold_block({step.fold, false, view.dtype, own + count * item, copies - 1,
                      std::min(kBlockPoints, count - at), count, view.dtype, own, 0, 1});
        }
      });
    }
    if (step.sweep->output < 0) {
      run_.results[sweeps_[i]] = view;
    } else {
      row_copy(view.dtype, outputs_[i].dtype)(view.data, 1, outputs_[i].data, 1, count);
    }
  }

  struct Buffer {
    const Feed* feed;
    const Step* step;
    int64_t bytes;
  };
  struct Copy {
    const View* of;
    int column;
    View view;
  };

  Run& run_;
  const Space& space_;
  const Span<int> sweeps_;
  const std::vector<View> outputs_;
  const std::vector<Demand> demands_;
  const Tiling tiling_;
  std::vector<Step> steps_;
  std::vector<Copy> copies_;
  SmallVector<Buffer, 32> buffers_;
  int64_t scratch_bytes_ = 0;
  int64_t most_values_ = 0;
  std::atomic<bool> is_sound_ = true;
};

}  // namespace

bool run_stage(Run& run, AxisSet tiled, Span<int> sweeps) {
  if (StageRunner together(run, tiled, sweeps, false); !together.is_too_coarse()) {
    return together.run();
  }
  for (const int& sweep : sweeps) {
    if (run.results[sweep].dtype != DType::undefined) continue;
    const AxisSet space = run.call.schedule.sweeps[sweep].space;
    if (!StageRunner(run, space, {&sweep, 1}, true).run()) return false;
  }
  return true;
}

}  // namespace opwright::detail
