#include "cpu/sweeps/tiling.h"

#include <algorithm>

namespace opwright::detail::sweeps {
namespace {

// Parts that each keep their own copy of a sum.
constexpr int64_t kMostParts = 32;
constexpr int64_t kFewTiles = 8;
constexpr int64_t kPointsPerPart = 1 << 16;
// A side of a matrix, or a run of columns, that is long enough to be quick.
constexpr int64_t kWideExtent = 256;
// The pairs in a tile of a pairwise sum, and how many of them are in a row.
constexpr int64_t kPairs = 8192;
constexpr int64_t kPairsRun = 512;
constexpr int64_t kLargeTemporary = 1 << 17;
// The points in one step of a recurrence that make it worth the runtime's own time.
constexpr int64_t kStepPoints = 4096;

}  // namespace

Tiling::Tiling(const Space& space, DimSet tiled, const Demands& demands)
    : space_(space), tiled_(tiled), demands_(demands), extents_(space.sizes()) {
  for (const DimSet dims : demands.spaces) {
    if (const int64_t points = space.points(dims); points > points_)
      points_ = points, widest_ = dims;
  }
  rate_columns();
  column_ = column_among(widest_ & ~demands.scanned);
  if (space.points(tiled) == 0) {
    tiles_ = 0;
    return;
  }
  choose_extents();
  if (demands.chunk) extents_[__builtin_ctz(demands.scanned)] = demands.chunk;
  choose_parts();
}

bool Tiling::widens() const {
  return std::any_of(demands_.views.begin(), demands_.views.end(),
                     [](const View* view) { return is_16bit(view->dtype); });
}

DimSet Tiling::in_all_results() const {
  DimSet dims = tiled_;
  for (const DimSet own : demands_.apart) dims &= own;
  return dims;
}

int64_t Tiling::largest_tensor() const {
  int64_t most = 0;
  for (const View* view : demands_.views) most = std::max(most, view->tensor.numel());
  return most;
}

int64_t Tiling::shared_points(DimSet split) const {
  int64_t points = 0;
  for (size_t i = 0; i < demands_.whole.size(); ++i) {
    if (split & ~demands_.apart[i]) points += space_.points(demands_.whole[i]);
  }
  return points;
}

void Tiling::rate_columns() {
  const float all = std::max<int64_t>(points(), 1);
  float weights = 0, gathered[kMostDims] = {};
  const bool has_local = !demands_.local.empty();
  for (const View* view : demands_.views) {
    const float weight = std::min(view->tensor.numel() / all, 1.0f);
    weights += weight;
    for (int dim = 0; dim < space_.rank(); ++dim) {
      gathered[dim] += view->strides[dim] != 0 && view->strides[dim] != 1 ? weight : 0;
    }
  }
  const bool pads = demands_.indexed.empty() || !demands_.can_be_flat;
  for (const DimSet dims : demands_.indexed) {
    for (int dim = 0; dim < space_.rank(); ++dim) gathered[dim] += has_dim(dims, dim) ? 1 : 0;
  }
  for (int dim = 0; dim < space_.rank(); ++dim) {
    const float size = std::max<int64_t>(space_.size(dim), 1);
    // A short row is padded to a whole vector, and a tiled column makes each temporary wider.
    costs_[dim] = 1.5f * gathered[dim] + (size < kLanes && pads ? 20 * (1 + weights) : 8) / size +
                  (has_local && has_dim(tiled_, dim) ? 0.1f : 0) +
                  (has_dim(demands_.expected, dim) ? 0 : 1);
  }
}

int Tiling::column_among(DimSet dims) const {
  int best = space_.spare();
  float least = __builtin_inff();
  for (int dim = space_.rank() - 1; dim >= 0; --dim) {
    if (!has_dim(dims, dim)) continue;
    // A tile may have left only a little of it.
    const bool is_cut = extents_[dim] < std::min(kLanes, space_.size(dim));
    const float cost = costs_[dim] + (is_cut ? 40.0f / extents_[dim] : 0);
    if (cost < least) least = cost, best = dim;
  }
  return best;
}

void Tiling::choose_extents() {
  const DimSet wide = 1 << column_ | demands_.sides;
  int64_t temporary = 1;
  bool keeps_pairs = false;
  for (const DimSet dims : demands_.local) {
    temporary = std::max(temporary, space_.points(dims & ~tiled_));
    keeps_pairs |=
        has_dim(dims & tiled_, column_) && dims & tiled_ & ~(1 << column_) && dims != widest_;
  }
  int64_t room = kBlockPoints / std::max<int64_t>(space_.points(widest_ & ~tiled_), 1);
  // If a tile is one block, its passes share what the first of them has widened.
  if (widens() && !demands_.local.empty() && !has_dim(tiled_, column_)) {
    const bool has_rows = space_.points(widest_ & ~tiled_) > space_.size(column_);
    room = has_rows ? room / 4 : std::min<int64_t>(room, kMostAddends);
  }
  if (keeps_pairs) room = kPairs / temporary;
  if (demands_.stepped) {
    const int64_t step = std::max<int64_t>(space_.points(widest_ & ~tiled_ & ~demands_.stepped), 1);
    room = std::max(room, std::min(kStepPoints / step, 4 * kLargeTemporary / temporary));
  }
  int64_t wide_room = kLargeTemporary / temporary;
  const bool is_pairwise = points_ >= kLanes * largest_tensor();
  // A recurrence streams through whole rows best, as long as threads have tiles to share.
  const int64_t others = space_.points(tiled_ & ~(1 << column_));
  const int64_t widest =
      demands_.scanned && others >= kFewTiles / 2 ? 8 * kWideExtent : kWideExtent;
  const auto take = [&](int dim) {
    if (!has_dim(tiled_, dim)) return;
    int64_t least = has_dim(wide, dim) ? std::clamp(wide_room, 2 * kLanes, widest) : 1;
    // A sum over pairs then goes to memory once for several rows.
    if (is_pairwise && !has_dim(in_all_results(), dim)) {
      least = std::max(least, std::min(wide_room, 2 * kLanes));
    }
    int64_t extent = std::max(room, least);
    // Then what goes with the columns alone stays in the nearest cache for several rows.
    if (keeps_pairs && dim == column_) extent = std::min(extent, kPairsRun);
    if (extent > kLanes) extent -= extent % kLanes;
    extents_[dim] = std::min(extent, space_.size(dim));
    room /= extents_[dim];
    wide_room /= extents_[dim];
  };
  // A short row at an index is taken whole, so that its place is found and fetched once.
  DimSet taken = 1 << column_;
  for (int dim = column_ + 1; dim < space_.rank() && !demands_.indexed.empty(); ++dim) {
    if (space_.size(dim) < kLanes) take(dim), taken |= 1 << dim;
  }
  take(column_);
  // Long rows that add to the same sums go together, so that those stay in the nearest cache.
  const bool has_long_rows = !has_dim(tiled_, column_) && space_.size(column_) >= kWideExtent;
  for (int dim = space_.rank() - 1; dim >= 0 && has_long_rows; --dim) {
    if (!has_dim(taken | in_all_results(), dim)) take(dim), taken |= 1 << dim;
  }
  for (int dim = space_.rank() - 1; dim >= 0; --dim) {
    if (!has_dim(taken, dim)) take(dim);
  }
}

void Tiling::choose_parts() {
  const int64_t work = demands_.work;
  const DimSet in_all = in_all_results();
  // A dimension that some result lacks is split only if the others give too few parts.
  for (const DimSet dims : {in_all, tiled_ & ~in_all}) {
    for (int dim = 0; dim < space_.rank(); ++dim) {
      if (!has_dim(dims, dim) || tiles_along(dim) == 1) continue;
      order_.push_back(dim);
      // A scatter may reach only a few rows of a large table.
      const bool is_dear = demands_.scatters && 8 * shared_points(1 << dim) > work;
      const bool is_wanted = !is_dear && splits_ < (has_dim(in_all, dim) ? kMostParts : kFewTiles);
      if (is_wanted && splits_ == tiles_) split_ |= 1 << dim, splits_ *= tiles_along(dim);
      tiles_ *= tiles_along(dim);
    }
  }
  parts_ = std::clamp<int64_t>(work / kPointsPerPart, 1, std::min<int64_t>(splits_, 1024));
  const int64_t shared = parts_ > 1 ? shared_points(split_) : 0;
  if (shared == 0) return;
  // Their copies must cost little beside the work, and little memory beside the tensors.
  const int64_t budget = std::min(work / 16, std::max(largest_tensor() / 4, 8 * kLargeTemporary));
  parts_ = std::min({parts_, kMostParts, std::max<int64_t>(budget / shared, 2)});
}

bool Tiling::is_too_coarse() const {
  return !demands_.scanned && tiles_ > 0 && tiles_ < kFewTiles && (widest_ & ~tiled_) &&
         points() / tiles_ >= 2 * kPointsPerPart;
}

void Tiling::locate(int64_t tile, PerDim& start, PerDim& extents) const {
  for (size_t i = order_.size(); i-- > 0;) {
    const int dim = order_[i];
    const int64_t count = i > 0 ? tiles_along(dim) : 0;
    start[dim] = (i > 0 ? tile % count : tile) * extents_[dim];
    extents[dim] = std::min(extents_[dim], space_.size(dim) - start[dim]);
    if (i > 0) tile /= count;
  }
}

}  // namespace opwright::detail::sweeps
