#include "cpu/sweeps/chunks.h"

#include <algorithm>

#include "core/strided.h"
#include "cpu/sweeps/rows.h"

namespace opwright::detail::sweeps {
namespace {

// A smaller tile is not worth a second pass.
constexpr int64_t kLargestTile = 8 << 20;
constexpr int64_t kChunkBytes = 1 << 19;
constexpr int64_t kLeastSteps = 64;

// A read, by one wanted result, of another in the same stage.
struct Link {
  int sweep;
  int reader;
  const Read* read;
};

class Links {
 public:
  Links(const Run& run, Span<int> sweeps, const Flags& wanted) : schedule_(run.call.schedule) {
    for (const int number : sweeps) {
      const Sweep& sweep = schedule_.sweeps[number];
      for (int i = sweep.first; i < sweep.first + sweep.count; ++i) {
        for (uint32_t bits = wanted[i] ? schedule_.results[i].reads : 0; bits; bits &= bits - 1) {
          const Read& read = sweep.reads[__builtin_ctz(bits)];
          if (read.source == Read::kResult && wanted[read.number])
            all.push_back({number, i, &read});
        }
      }
    }
  }

  const Sweep& sweep_of(int result) const {
    return *std::find_if(schedule_.sweeps.begin(), schedule_.sweeps.end(),
                         [=](const Sweep& each) { return result < each.first + each.count; });
  }

  // Marks also what the marked results are made from.
  void spread(Flags& marks) const {
    for (bool has_grown = true; std::exchange(has_grown, false);) {
      for (const Link& link : all) {
        if (marks[link.reader]) has_grown |= !std::exchange(marks[link.read->number], true);
      }
    }
  }

  std::vector<Link> all;

 private:
  const Schedule& schedule_;
};

bool is_left_behind(const Result& result) { return result.output >= 0 || result.flags & kWhole; }

// Finds what the stage's reads ask of the chunks.
class Survey {
 public:
  Survey(const Run& run, const Links& links, int axis)
      : run_(run), links_(links), axis_(axis), along_(1 << axis) {}

  // Each returns false if it cannot be done in chunks.
  bool add_sweep(int number, const Flags& wanted, Chunks& chunks) const {
    const Sweep& sweep = run_.call.schedule.sweeps[number];
    if (sweep.recurrence.axis >= 0 && sweep.recurrence.axis != axis_) return false;
    for (int i = sweep.first; i < sweep.first + sweep.count; ++i) {
      const Result& result = run_.call.schedule.results[i];
      if (!wanted[i]) continue;
      const auto is_along = [&](const Subscript& each) { return each.axis == axis_; };
      if (std::any_of(result.targets.begin(), result.targets.end(), is_along)) return false;
      if (result.flags & kInOrder && result.folded & along_) return false;
      if (result.flags & kState) chunks.seams.push_back({&result, sweep.recurrence.is_backwards});
      chunks.closes[number] |= !(sweep.space & along_) && is_left_behind(result);
    }
    return true;
  }

  bool add_link(const Link& link, Chunks& chunks) {
    const Schedule& schedule = run_.call.schedule;
    const Result& source = schedule.results[link.read->number];
    const Sweep& maker = links_.sweep_of(link.read->number);
    const bool has_steps = schedule.sweeps[link.sweep].space & along_;
    if (is_left_behind(source)) return false;
    if (source.folded & along_ || chunks.closes[&maker - schedule.sweeps.begin()]) {
      chunks.closes[link.sweep] = true;
      return !has_steps;
    }
    for (const Subscript& each : link.read->subscripts) {
      const AxisSet moving = each.plus | each.minus;
      if (each.axis != axis_ && !(moving & along_)) continue;
      if (each.axis != axis_ || each.index >= 0) return false;
      const double offset = each.offset < 0 ? 0 : run_.call.offsets[each.offset];
      if (moving == 0 && !has_steps) {
        chunks.closes[link.sweep] = true;
        fixed.push_back(offset);
      } else if (!(each.plus & along_) || !deepen(chunks, source, each, offset)) {
        return false;
      }
    }
    return true;
  }

  // The steps that closing sweeps read.
  std::vector<double> fixed;

 private:
  bool deepen(Chunks& chunks, const Result& state, const Subscript& subscript,
              double offset) const {
    if (!(state.flags & kState)) return false;
    Seam* const seam = &chunks.seams[chunks.seam_of(&state) - chunks.seams.data()];
    double lowest = offset, highest = offset;
    for (int axis = 0; axis < kMostAxes; ++axis) {
      if (axis == axis_) continue;
      if ((subscript.plus >> axis) & 1) highest += run_.call.sizes[axis] - 1;
      if ((subscript.minus >> axis) & 1) lowest -= run_.call.sizes[axis] - 1;
    }
    const double depth = seam->is_backwards ? highest : -lowest;
    if ((seam->is_backwards ? lowest < 0 : highest > 0) || depth > run_.call.sizes[axis_]) {
      return false;
    }
    seam->depth = std::max<int64_t>(seam->depth, depth);
    return true;
  }

  const Run& run_;
  const Links& links_;
  const int axis_;
  const AxisSet along_;
};

// Copies a seam, which starts at `step` of the tile, to or from the place of a chunk in its table.
void exchange(const Sink& sink, const Cursor& cursor, const PerDim& extents, int dim, int64_t step,
              const Seam& seam, int64_t chunk, bool is_to_table) {
  const View &own = sink.target.view, &table = seam.table;
  const int64_t item = size_of(own.dtype);
  const DimSet others = sink.dims & ~(1 << dim);
  const int column = others ? 31 - __builtin_clz(others) : cursor.rank;
  int64_t blocks = 1;
  for (int each = 0; each < column; ++each) blocks *= has_dim(others, each) ? extents[each] : 1;
  for (int64_t block = 0; block < blocks; ++block) {
    int64_t here = sink.target.offset + step * own.strides[dim], rest = block;
    int64_t there = chunk * seam.depth * table.strides[dim];
    for (DimSet dims = others; dims; dims &= dims - 1) {
      const int each = __builtin_ctz(dims);
      const int64_t at =
          each == column ? 0 : std::exchange(rest, rest / extents[each]) % extents[each];
      here += at * own.strides[each];
      there += (cursor.tile[each] + at) * table.strides[each];
    }
    Rows from{sink.target.start(cursor) + here * item, own.dtype, own.strides[dim],
              own.strides[column]};
    Rows to{table.data + there * item, own.dtype, table.strides[dim], table.strides[column]};
    if (!is_to_table) std::swap(from, to);
    copy_rows(from, to, seam.depth, extents[column]);
  }
}

}  // namespace

std::optional<Chunks> Chunks::of(const Run& run, Span<int> sweeps, const Flags& wanted,
                                 int64_t step_bytes) {
  const Schedule& schedule = run.call.schedule;
  int axis = -1;
  for (const int number : sweeps) axis = std::max(axis, schedule.sweeps[number].recurrence.axis);
  const int64_t steps = run.call.sizes[axis];
  if (step_bytes * steps <= kLargestTile) return {};
  Chunks chunks{run.space.dim_of(axis)};
  chunks.closes = Flags(schedule.sweeps.size(), false);
  const Links links(run, sweeps, wanted);
  Survey survey(run, links, axis);
  for (const int number : sweeps) {
    if (!survey.add_sweep(number, wanted, chunks)) return {};
  }
  for (const Link& link : links.all) {
    if (!survey.add_link(link, chunks)) return {};
  }
  chunks.length = std::max(kChunkBytes / step_bytes / kLanes * kLanes, kLeastSteps);
  for (const Seam& seam : chunks.seams) {
    chunks.length = std::max(chunks.length, kLanes * seam.depth);
  }
  chunks.count = (steps + chunks.length - 1) / chunks.length;
  const auto can_run = [&](bool is_backwards) {
    chunks.is_backwards = is_backwards;
    const Flags earlier = chunks.wanted_earlier(run, sweeps, wanted);
    const auto is_in_both = [&](const Seam& seam) {
      return seam.is_backwards == is_backwards && earlier[seam.state - schedule.results.begin()];
    };
    const auto is_gone = [&, last = chunks.start(chunks.count - 1)](double step) {
      return step < last || step >= last + chunks.length;
    };
    return std::none_of(chunks.seams.begin(), chunks.seams.end(), is_in_both) &&
           std::none_of(survey.fixed.begin(), survey.fixed.end(), is_gone);
  };
  if (chunks.count < 2 || chunks.seams.empty()) return {};
  const bool last_way = chunks.seams.back().is_backwards;
  if (!can_run(last_way) && !can_run(!last_way)) return {};
  for (Seam& seam : chunks.seams) {
    const DimSet dims =
        run.space.dims_of(links.sweep_of(seam.state - schedule.results.begin()).space);
    PerDim sizes = run.space.sizes();
    sizes[chunks.dim] = chunks.count * seam.depth;
    const DType dtype = seam.state->flags & kExact ? DType::float64 : run.call.dtype;
    const Tensor memory = Tensor::empty({run.space.points(dims, sizes)}, dtype);
    seam.table = {memory, bytes_of(memory), dtype,
                  run.space.packed_strides(dims, sizes, run.space.spare())};
  }
  return chunks;
}

Flags Chunks::wanted_earlier(const Run& run, Span<int> sweeps, const Flags& wanted) const {
  Flags marks(wanted.size(), false);
  for (const Seam& seam : seams) {
    marks[seam.state - run.call.schedule.results.begin()] = seam.is_backwards != is_backwards;
  }
  Links(run, sweeps, wanted).spread(marks);
  return marks;
}

const Seam* Chunks::seam_of(const Result* result) const {
  const auto found = std::find_if(seams.begin(), seams.end(),
                                  [=](const Seam& each) { return each.state == result; });
  return found == seams.end() ? nullptr : &*found;
}

void Chunks::resume(const Sink& sink, const Cursor& cursor, const PerDim& extents) const {
  const Seam& seam = *seam_of(sink.result);
  const int64_t before = cursor.tile[dim] / length + (seam.is_backwards ? 1 : -1);
  if (before < 0 || before == count) return;
  exchange(sink, cursor, extents, dim, seam.is_backwards ? length : -seam.depth, seam, before,
           false);
}

void Chunks::suspend(const Sink& sink, const Cursor& cursor, const PerDim& extents) const {
  const Seam& seam = *seam_of(sink.result);
  if (seam.is_backwards != is_backwards) return;
  exchange(sink, cursor, extents, dim, seam.is_backwards ? 0 : length - seam.depth, seam,
           cursor.tile[dim] / length, true);
}

}  // namespace opwright::detail::sweeps
