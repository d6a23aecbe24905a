// Which memory each step of a plan asks for ahead of its use.
#include <algorithm>

#include "core/tensor_memory.h"
#include "cpu/sweeps/plan.h"

namespace opwright::detail::sweeps {

// Each asks for its next block of the tensors whose rows follow each other.
void StagePlan::assign_carried_streams() {
  for (Step& step : steps_) {
    const auto add = [&](const Source& source) {
      const View& view = source.view;
      const bool is_dense =
          view.strides[step.column] == 1 && view.strides[step.row] == step.block[step.column];
      if (source.kind == Source::kMemory && is_dense &&
          view.tensor.numel() >= space_.points(step.dims) && step.streams.size() < kMostAhead) {
        step.streams.push_back({&view});
      }
    };
    if (!step.is_wide || !step.recurrence().is_carried) continue;
    for (const Feed& feed : step.feeds) add(feed.source);
    for (const Sink& sink : step.sinks) add(sink.target);
  }
}

// With several passes over a tile, memory would idle after the first, and even with one the CPU
// does not look far enough ahead. So each pass asks for its share of each tensor's next tile.
void StagePlan::assign_streams() {
  if (tiling_.points() < 8 * kBlockPoints || !demands_.indexed.empty()) return;
  if (demands_.scanned) return assign_carried_streams();
  SmallVector<Step*, 6> passes;
  for (Step& step : steps_) {
    if (step.is_wide && step.dims == tiling_.widest()) passes.push_back(&step);
  }
  // In one pass over short rows, the requests cost more than they save.
  const bool is_short = passes.size() == 1 && passes[0]->block[passes[0]->column] < 4 * kLanes;
  if (is_short && !tiling_.widens()) return;
  // Inputs come first, as a load has to wait where a store need not.
  auto views = demands_.views;
  std::stable_partition(views.begin(), views.end(), [&](const View* view) {
    return view >= run_.inputs.begin() && view < run_.inputs.end();
  });
  const PerDim& extents = tiling_.extents();
  const int64_t points = space_.points(tiling_.widest(), extents), count = passes.size();
  for (const View* const& view : views) {
    int64_t span = 1;
    for (int dim = 0; dim < space_.rank(); ++dim) span += (extents[dim] - 1) * view->strides[dim];
    const int64_t elements = space_.points(space_.dims_of(*view), extents);
    const bool is_dense = span > 0 && span <= 2 * elements && 2 * elements >= points;
    const auto is_same = [&](const View* other) {
      return same_tensor(other->tensor, view->tensor);
    };
    if (!is_dense || span == view->tensor.numel() ||
        std::any_of(std::as_const(views).begin(), &view, is_same))
      continue;
    // One request for each strip covers a tensor that has one element for each point.
    const int64_t bytes = span * size_of(view->dtype), pieces = (span + points / 2) / points;
    for (int64_t share = 0; share < pieces * count; ++share) {
      Step& step = *passes[share % count];
      const int64_t own = bytes / (pieces * count),
                    strips = std::max<int64_t>(points / step.lanes, 1);
      if (step.streams.size() < kMostAhead) {
        step.streams.push_back({view, bytes + share * own, (own + strips - 1) / strips});
      }
    }
  }
}

}  // namespace opwright::detail::sweeps
