#include "cpu/sweeps/plan.h"

#include <algorithm>

#include "core/strided.h"
#include "core/tensor_memory.h"
#include "cpu/sweeps/folds.h"
#include "cpu/sweeps/places.h"
#include "opwright/context.h"

namespace opwright::detail::sweeps {
namespace {

constexpr int64_t kEnoughRows = 8;
// A block of short rows that lie end to end.
constexpr int64_t kFlatPoints = 4096;
// The most that one block of a product has.
constexpr int64_t kProductSide = 256;
constexpr int64_t kProductDepth = 512;

// What stands in for a read that only unwanted results are made from.
View ones() {
  static double one = 1;
  return {{}, reinterpret_cast<char*>(&one), DType::float64};
}

bool is_state(const Sink& sink) { return sink.result && sink.result->flags & kState; }

}  // namespace

AxisSet unordered_axes(const Schedule& schedule, const Sweep& sweep) {
  AxisSet axes = sweep.space;
  for (int i = sweep.first; i < sweep.first + sweep.count; ++i) {
    if (schedule.results[i].flags & kInOrder) axes &= ~schedule.results[i].folded;
  }
  return sweep.recurrence.axis < 0 ? axes : axes & ~(1 << sweep.recurrence.axis);
}

StagePlan::StagePlan(const Run& run, AxisSet tiled, Span<int> sweeps, const Flags& wanted,
                     bool keeps_whole, const Chunks* chunks)
    : run_(run),
      space_(run.space),
      chunks_(chunks),
      demands_(demands(sweeps, wanted, keeps_whole)),
      tiling_(space_, space_.dims_of(tiled), demands_) {}

int64_t StagePlan::step_bytes() const {
  int64_t points = 0;
  for (const DimSet dims : demands_.local) {
    if (dims & demands_.scanned)
      points += space_.points(dims & ~demands_.scanned, tiling_.extents());
  }
  return points * size_of(run_.call.dtype);
}

uint32_t StagePlan::live_reads(const Step& step) const {
  uint32_t reads = 0;
  for (const Sink& sink : step.sinks) reads |= sink.result ? sink.result->reads : 0;
  return reads;
}

// Whether it treats every point alike, wherever that is in its row.
bool StagePlan::can_be_flat(const Sweep& sweep) const {
  const Result* results = &run_.call.schedule.results[sweep.first];
  return sweep.element > kProduct && sweep.recurrence.axis < 0 &&
         (sweep.element == kItsRead || run_.call.loops[sweep.element].staying == 0) &&
         std::none_of(
             sweep.reads.begin(), sweep.reads.end(),
             [](const Read& each) { return each.source == Read::kPosition; }) &&
         std::all_of(
             results, results + sweep.count,
             [](const Result& each) { return each.fold == Fold::none || each.targets.size() > 0; });
}

// Adds the steps and their sinks, as far as the tiling needs to know them.
Demands StagePlan::demands(Span<int> sweeps, const Flags& wanted, bool keeps_whole) {
  const Schedule& schedule = run_.call.schedule;
  size_t reads = 0, results = 0;
  for (const int i : sweeps)
    reads += schedule.sweeps[i].reads.size(), results += schedule.sweeps[i].count;
  // Steps point into these.
  feeds_.reserve(reads);
  sinks_.resize(results);
  steps_.resize(sweeps.size());
  Demands all;
  all.chunk = chunks_ ? chunks_->length : 0;
  Sink* sink = sinks_.data();
  for (size_t i = 0; i < sweeps.size(); ++i) {
    const Sweep& sweep = schedule.sweeps[sweeps[i]];
    Step& step = steps_[i];
    step.sweep = &sweep;
    step.dims = space_.dims_of(sweep.space);
    step.unordered = space_.dims_of(unordered_axes(schedule, sweep));
    if (sweep.recurrence.axis >= 0) {
      const DimSet along = space_.dims_of(1 << sweep.recurrence.axis);
      all.scanned |= along;
      all.stepped |= sweep.recurrence.is_carried ? 0 : along;
    }
    step.sinks = {sink, static_cast<size_t>(sweep.count)};
    const bool is_product = sweep.element <= kProduct;
    all.work += space_.points(step.dims) / (is_product ? kLanes : 1);
    all.spaces.push_back(step.dims);
    all.can_be_flat &= can_be_flat(sweep);
    if (sweep.along >= 0) all.expected |= space_.dims_of(1 << sweep.along);
    for (int number = sweep.first; number < sweep.first + sweep.count; ++number, ++sink) {
      const Result& result = schedule.results[number];
      sink->dtype = result.flags & kExact ? DType::float64 : run_.call.dtype;
      sink->fold = result.fold;
      sink->own_fold = result.flags & kInOrder || result.targets.size() ? Fold::none : result.fold;
      if (!wanted[number]) continue;
      sink->result = &result;
      sink->adds = result.output >= 0 && Context().accumulates(run_.call.outputs[result.output]);
      sink->is_kept = chunks_ || !(result.flags & kOnlyCarried);
      if (!sink->is_kept) {
        sink->target.kind = Source::kTile;
        sink->target.view.dtype = sink->dtype;
        continue;
      }
      sink->is_kept = !(sink->adds && run_.rehearses);
      sink->dims = sink->apart = space_.dims_of(sweep.space & ~result.folded);
      for (const Subscript& each : result.targets) sink->dims |= space_.dims_of(1 << each.axis);
      all.scatters |= result.targets.size() > 0;
      if (result.output >= 0) {
        all.views.push_back(&(sink->target.view = output_of(run_, result)));
        // It is smaller if it is the gradient of an input whose `...` was broadcast.
        const DimSet own = sink->dims & ~space_.spread_dims(sink->target.view);
        if (std::exchange(sink->dims, own) != own) sink->fold = Fold::sum;
      } else if (!keeps_whole && !(result.flags & kWhole)) {
        sink->target.kind = Source::kTile;
      }
      sink->apart &= sink->dims;
      (sink->target.kind == Source::kTile ? all.local : all.whole).push_back(sink->dims);
      if (sink->target.kind != Source::kTile) all.apart.push_back(sink->apart);
    }
  }
  for (const Step& step : steps_) add_reads(step, all);
  return all;
}

void StagePlan::add_indices(Span<Subscript> subscripts, const Step& step, Demands& all) const {
  for (const Subscript& each : subscripts) {
    const DimSet dims = each.index < 0 ? 0 : space_.dims_of(run_.inputs[each.index]);
    if (dims && space_.points(step.dims) >= all.work / 8) all.indexed.push_back(dims);
  }
}

void StagePlan::add_reads(const Step& step, Demands& all) const {
  const Sweep& sweep = *step.sweep;
  const bool is_product = sweep.element <= kProduct;
  for (const Sink& sink : step.sinks) {
    if (sink.result) add_indices(sink.result->targets, step, all);
  }
  // A dimension that a factor or the result lacks is a side of the matrices.
  DimSet everywhere = step.sinks[0].dims;
  for (uint32_t bits = live_reads(step); bits; bits &= bits - 1) {
    const Read& read = sweep.reads[__builtin_ctz(bits)];
    add_indices(read.subscripts, step, all);
    if (read.source == Read::kPosition) continue;
    if (read.source == Read::kResult && !run_.knows(read.number)) {
      everywhere &= sink_of(read.number).dims;
      continue;
    }
    const View& view = run_.view_of(read);
    all.views.push_back(&view);
    // An expanded factor is level along its batches too, which are no sides.
    const DimSet own = space_.dims_of(view);
    if (is_product && view.tensor.numel() <= space_.points(own)) everywhere &= own;
  }
  if (is_product) all.sides |= step.dims & ~everywhere;
}

const Sink& StagePlan::sink_of(int result) const {
  const Result* wanted = &run_.call.schedule.results[result];
  return *std::find_if(sinks_.begin(), sinks_.end(),
                       [=](const Sink& each) { return each.result == wanted; });
}

int StagePlan::column_of(const Step& step) const {
  // Around a recurrence, what its tile holds is laid out for its own vectors.
  const int own = tiling_.column();
  const bool follows =
      demands_.scanned && has_dim(step.unordered, own) && space_.size(own) >= kEnoughRows;
  return follows ? own : tiling_.column_among(step.unordered);
}

void StagePlan::lay_out() {
  Sink* sink = sinks_.data();
  for (Step& step : steps_) {
    step.row = step.depth = space_.spare();
    step.column = column_of(step);
    if (step.recurrence().axis >= 0) step.length = run_.call.sizes[step.recurrence().axis];
    step.block.fill(1);
    // A state is read before the step that computes it.
    for (size_t k = 0; k < step.sinks.size(); ++k, ++sink) {
      if (is_state(*sink) && sink->is_kept) place(*sink, step);
    }
  }
  sink = sinks_.data();
  for (Step& step : steps_) {
    const Sweep& sweep = *step.sweep;
    const ElementLoop loop = loop_for(step, sink);
    step.loop = loop.general;
    Feed* const feeds = feeds_.end();
    feeds_.resize(feeds_.size() + sweep.reads.size());
    step.feeds = {feeds, sweep.reads.size()};
    const uint32_t live = live_reads(step);
    for (size_t k = 0; k < sweep.reads.size(); ++k) {
      feeds[k].dtype = step.loop ? loop.dtypes[k] : sink->dtype;
      feeds[k].is_matrix = !step.loop;
      if ((live >> k) & 1) {
        find_source(sweep.reads[k], step, feeds[k].source);
      } else {
        feeds[k].source.view = ones();
      }
    }
    choose_loop(step, loop);
    step.loop ? shape_block(step, feeds, loop.staying) : shape_product(step, feeds);
    if (sweep.recurrence.is_carried) find_carried(step, feeds, sink);
    const bool is_stepped = sweep.recurrence.axis >= 0 && !sweep.recurrence.is_carried;
    const DimSet own = step.dims & ~(is_stepped ? space_.dims_of(1 << sweep.recurrence.axis) : 0);
    const auto add_loop = [&](int dim) {
      if (has_dim(own, dim) && tiling_.extents()[dim] > step.block[dim]) step.loops.push_back(dim);
    };
    for (int dim = 0; dim < space_.rank(); ++dim) {
      if (dim != step.row && dim != step.column && dim != step.depth) add_loop(dim);
    }
    if (sweep.recurrence.is_carried) {
      for (const int dim : {step.column, step.row}) add_loop(dim);
    } else {
      for (const int dim : {step.row, step.column, step.depth}) add_loop(dim);
    }
    for (size_t k = 0; k < sweep.reads.size(); ++k) give_buffer(feeds[k], step);
    for (int k = 0; k < sweep.count; ++k, ++sink) {
      give_buffer(*sink, step);
      if (!is_state(*sink)) place(*sink, step);
      if (!sink->result || !sink->is_kept || sink->result->targets.size() == 0) continue;
      sink->scattered = sink->target;
      apply_subscripts(sink->result->targets, sink->scattered);
    }
  }
  assign_streams();
}

void StagePlan::find_carried(Step& step, Feed* feeds, Sink* sinks) const {
  const Sweep& sweep = *step.sweep;
  for (uint32_t bits = live_reads(step); bits; bits &= bits - 1) {
    const Read& read = sweep.reads[__builtin_ctz(bits)];
    const int own = read.number - sweep.first;
    if (read.source != Read::kResult || own < 0 || own >= sweep.count || !sinks[own].result)
      continue;
    Feed& feed = feeds[__builtin_ctz(bits)];
    feed.carried = own;
    feed.carried_from = static_cast<int64_t>(run_.call.offsets[read.subscripts[0].offset]);
    sinks[own].margin = std::max(sinks[own].margin, std::abs(feed.carried_from));
  }
}

ElementLoop StagePlan::loop_for(const Step& step, Sink* sinks) const {
  const Sweep& sweep = *step.sweep;
  if (sweep.element <= kProduct) return {};
  for (int k = 0; k < sweep.count; ++k) {
    const AxisSet folded = run_.call.schedule.results[sweep.first + k].folded;
    sinks[k].stays =
        sinks[k].own_fold != Fold::none && has_dim(space_.dims_of(folded), step.column);
  }
  return sweep.element == kItsRead ? plain_loop(sinks->own_fold, sinks->dtype, sinks->stays)
                                   : run_.call.loops[sweep.element];
}

// It may serve another axis than the one that it was compiled for, if the same operands stay.
bool StagePlan::suits_wide_loop(const Step& step, const ElementLoop& loop) const {
  const Sweep& sweep = *step.sweep;
  if (!loop.wide) return false;
  if (sweep.element == kItsRead || has_dim(space_.dims_of(1 << sweep.along), step.column))
    return true;
  uint64_t staying = loop.staying;
  for (const Feed& feed : step.feeds) {
    const bool stays = !has_dim(dims_of(feed.source), step.column);
    if (stays != (staying & 1)) return false;
    staying >>= 1;
  }
  for (const Sink& sink : step.sinks) {
    if (sink.stays != (staying & 1)) return false;
    staying >>= 1;
  }
  return true;
}

void StagePlan::choose_loop(Step& step, const ElementLoop& loop) const {
  step.is_wide = suits_wide_loop(step, loop);
  step.loop = step.is_wide ? loop.wide : loop.general;
  step.element = loop.element;
  const DType dtype = step.sweep->element == kItsRead ? step.sinks[0].dtype : run_.call.dtype;
  if (step.is_wide) step.lanes = wide_lanes(dtype, vector_level);
}

DimSet StagePlan::dims_of(const Source& source) const {
  DimSet dims = space_.dims_of(source.view);
  for (const Limit& limit : source.limits) {
    dims |= limit.plus | limit.minus | space_.dims_of(limit.index);
  }
  return dims;
}

int64_t StagePlan::reserve(int64_t bytes) {
  // With a line to spare, so that buffers of a round size do not compete for the same cache sets.
  return std::exchange(scratch_bytes_, scratch_bytes_ + (bytes + 63) / 64 * 64 + 64);
}

Tensor StagePlan::new_scratch() const {
  const Tensor scratch = Tensor::empty({scratch_bytes_}, DType::uint8);
  char* const bytes = bytes_of(scratch);
  for (const Buffer& each : buffers_) new (bytes + each.feed->buffer) BufferLabel{};
  return scratch;
}

// The fastest in memory of those with a run of `enough` in a tile, or else the one with the
// longest.
int StagePlan::longest_among(DimSet dims, int64_t enough) const {
  const PerDim& extents = tiling_.extents();
  int best = space_.spare();
  for (int dim = space_.rank() - 1; dim >= 0 && extents[best] < enough; --dim) {
    if (has_dim(dims, dim) && extents[dim] > extents[best]) best = dim;
  }
  return best;
}

void StagePlan::set_block(Step& step, int dim, int64_t most) const {
  step.block[dim] = std::max<int64_t>(std::min(tiling_.extents()[dim], most), 1);
}

void StagePlan::shape_block(Step& step, Feed* feeds, uint64_t staying) const {
  const DimSet others = step.unordered & ~(1 << step.column);
  // Rows that a lasting sum folds are added up before they go to its memory.
  DimSet folded = 0;
  for (const Sink& sink : step.sinks) {
    if (sink.result && !sink.stays && sink.target.kind != Source::kTile) folded |= ~sink.dims;
  }
  step.row = longest_among(others & folded, kEnoughRows);
  if (tiling_.extents()[step.row] < kEnoughRows) step.row = longest_among(others, kEnoughRows);
  if (step.recurrence().is_carried) step.row = space_.dim_of(step.recurrence().axis);
  // The general loop does not cut a long sum into runs.
  const bool adds_along = std::any_of(step.sinks.begin(), step.sinks.end(), [](const Sink& each) {
    return each.stays && each.fold == Fold::sum;
  });
  set_block(step, step.column,
            adds_along && !step.is_wide ? kNarrowLanes * kMostAddends : kBlockPoints);
  set_block(step, step.row,
            std::min<int64_t>(kMostAddends, kBlockPoints / whole_lanes(step.block[step.column])));
  step.is_flat =
      step.is_wide && staying == 0 && step.block[step.column] < kLanes && can_be_flat(*step.sweep);
  if (step.is_flat) set_block(step, step.row, kFlatPoints / step.block[step.column]);
  for (size_t k = 0; k < step.feeds.size(); ++k) {
    const Motion motion = (staying >> k) & 1 ? Motion::stays : Motion::moves;
    feeds[k].aim(step.row, step.column, step.is_wide ? motion : Motion::either);
  }
}

void StagePlan::shape_product(Step& step, Feed* feeds) const {
  const DimSet varies[] = {dims_of(feeds[0].source), dims_of(feeds[1].source)};
  const DimSet kept = step.sinks[0].dims & step.unordered;
  // Each side that does not exist gets a spare dimension of its own.
  const auto side = [&](DimSet dims, int number) {
    const int dim = longest_among(dims, kProductSide);
    return dim == space_.spare() ? dim + number : dim;
  };
  // An expanded factor has no side of its own, and takes one along which neither varies.
  const DimSet own[] = {kept & varies[0] & ~varies[1], kept & varies[1] & ~varies[0]};
  const DimSet level = kept & ~varies[0] & ~varies[1];
  const int first = side(own[0] ? own[0] : level, 0);
  const int sides[] = {first, side(own[1] ? own[1] : level & ~(1 << first), 1)};
  // The result is packed with the stage's column last, and otherwise in the order of the axes.
  const bool swaps =
      sides[0] == tiling_.column() || (sides[1] != tiling_.column() && sides[0] > sides[1]);
  step.row = sides[swaps];
  step.column = sides[!swaps];
  step.depth = side(step.unordered & ~kept, 2);
  set_block(step, step.row, kProductSide);
  set_block(step, step.column, kProductSide);
  set_block(step, step.depth, kProductDepth);
  for (const int k : {0, 1}) {
    const bool is_deep = feeds[k].source.view.strides[sides[k]] != 1;
    feeds[k].aim(is_deep ? sides[k] : step.depth, is_deep ? step.depth : sides[k], Motion::moves);
  }
}

void StagePlan::find_source(const Read& read, const Step& step, Source& source) {
  if (read.source == Read::kPosition) {
    source.kind = Source::kPosition;
    source.view.dtype = DType::float64;
    source.view.strides[space_.dim_of(read.number)] = 1;
  } else if (read.source == Read::kResult && !run_.knows(read.number)) {
    source = sink_of(read.number).target;
  } else {
    source.view = step.loop ? near_copy(run_.view_of(read), step) : run_.view_of(read);
  }
  // A sweep that reads one step of a tile runs after the last chunk, which has that step.
  if (chunks_ && source.kind == Source::kTile && !has_dim(step.dims, chunks_->dim)) {
    source.offset -= chunks_->start(chunks_->count - 1) * source.view.strides[chunks_->dim];
  }
  if (read.subscripts.size() > 0) apply_subscripts(read.subscripts, source);
}

// A small tensor that would be gathered again and again is copied once, with the column last.
const View& StagePlan::near_copy(const View& view, const Step& step) {
  const int64_t stride = view.strides[step.column], numel = view.tensor.numel();
  if (stride == 0 || stride == 1 || numel == 0 || numel * kLanes > space_.points(step.dims))
    return view;
  for (const Copy& copy : copies_) {
    if (copy.of == &view && copy.column == step.column) return copy.view;
  }
  const View copy = space_.new_view(space_.dims_of(view), widened(view.dtype), step.column);
  space_.copy(view, copy);
  return copies_.emplace_back(Copy{&view, step.column, copy}).view;
}

void StagePlan::apply_subscripts(Span<Subscript> subscripts, Source& source) const {
  const PerDim strides = source.view.strides;
  for (const Subscript& each : subscripts) source.view.strides[space_.dim_of(each.axis)] = 0;
  for (const Subscript& each : subscripts) {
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

void StagePlan::give_buffer(Feed& feed, const Step& step) {
  const int64_t bytes = feed.buffer_bytes(step.block[feed.row], step.block[feed.column]);
  for (size_t i = 0; !feed.is_direct && i < buffers_.size(); ++i) {
    const Feed& other = *buffers_[i].feed;
    if (buffers_[i].bytes >= bytes && &other < step.feeds.begin() && other.is_like(feed)) {
      feed.buffer = other.buffer;
      return;
    }
  }
  feed.buffer = reserve(bytes);
  buffers_.push_back({&feed, bytes});
}

void StagePlan::give_buffer(Sink& sink, const Step& step) {
  const int64_t rows = sink.result || step.is_flat ? step.block[step.row] : 1;
  const int64_t row =
      (sink.stays ? kLanes : whole_lanes(step.block[step.column])) * size_of(sink.dtype);
  sink.buffer = reserve((rows + sink.margin) * row);
  if (!step.recurrence().is_backwards) sink.buffer += sink.margin * row;
}

// How often one of its elements is added to, at most.
int64_t StagePlan::addends_of(const Sink& sink, const Step& step) const {
  const DimSet folded = step.dims & ~sink.apart;
  if (sink.result->targets.size() == 0) {
    // The element loop and gemm fold a run of one dimension at once.
    const int64_t at_once = !step.loop   ? step.block[step.depth]
                            : sink.stays ? step.block[step.column]
                                         : 1;
    return space_.points(folded) / at_once / sink.copies;
  }
  // Counting is worth it only where each position stands for a row.
  const Subscript& target = sink.result->targets[0];
  const View& index = run_.inputs[target.index];
  const int64_t all = space_.points(folded);
  const bool counts = sink.fold == Fold::sum && sink.dtype == DType::float32 &&
                      all > kMostAddends && index.tensor &&
                      space_.points(sink.apart) >= kEnoughRows;
  if (!counts) return all;
  return space_.points(folded & ~space_.dims_of(index)) *
         most_repeats(index.tensor, run_.call.sizes[target.axis]);
}

void StagePlan::place(Sink& sink, const Step& step) {
  if (!sink.result || (sink.result->output >= 0 && (sink.fold == Fold::none || !sink.is_kept)))
    return;
  View& view = sink.target.view;
  const bool is_local = sink.target.kind == Source::kTile;
  if (!is_local && tiling_.is_shared(sink.apart)) sink.copies = tiling_.parts();
  // A sum that is added to more often is kept in double.
  const bool is_long = addends_of(sink, step) > kMostAddends || sink.result->flags & kInOrder;
  const DType dtype = sink.fold == Fold::sum && is_long ? DType::float64 : sink.dtype;
  const bool is_in_line =
      sink.stays || sink.result->targets.size() || view.strides[step.column] == 1;
  const bool fits = view.dtype == dtype && sink.copies == 1 && is_in_line;
  if (sink.adds && fits && sink.fold == Fold::sum && sink.result->at.size() == 0) return;
  if (sink.result->output >= 0 && !sink.adds && fits && sink.result->at.size() == 0) {
    return fill_identity(sink.fold, dtype, view.data, view.tensor.numel());
  }
  if (is_local) {
    // The steps that a state has from the chunk before lie beside its own.
    const Seam* const seam = chunks_ ? chunks_->seam_of(sink.result) : nullptr;
    PerDim extents = tiling_.extents();
    if (seam) extents[chunks_->dim] += seam->depth;
    sink.count = space_.points(sink.dims, extents);
    view.dtype = dtype;
    view.strides = space_.packed_strides(sink.dims, extents, tiling_.column());
    if (seam && !seam->is_backwards) sink.target.offset = seam->depth * view.strides[chunks_->dim];
    sink.target.scratch_offset = reserve(sink.count * size_of(dtype));
    return;
  }
  sink.count = space_.points(sink.dims);
  view = space_.new_view(sink.dims, dtype, tiling_.column(), sink.copies);
  if (sink.fold != Fold::none) fill_identity(sink.fold, dtype, view.data, sink.copies * sink.count);
}

}  // namespace opwright::detail::sweeps
