// How a stage's points are cut into tiles, and its tiles into parts for the threads. All of it
// follows from the shapes and strides alone, so that any number of threads gives the same bits.
#pragma once

#include "cpu/sweeps/space.h"

namespace opwright::detail::sweeps {

// The points of a sweep that one block has at most, and that one tile aims at. Three tensors' tiles
// and those that follow them fit the second-level cache.
inline constexpr int64_t kBlockPoints = 16384;

// What the choices need to know of a stage.
struct Demands {
  int64_t work = 0;
  // The dimensions of each sweep, and of each result that is kept for a tile or kept whole.
  SmallVector<DimSet, 8> spaces;
  SmallVector<DimSet, 12> local;
  SmallVector<DimSet, 12> whole;
  // For each of the latter, those along which two tiles never meet in it.
  SmallVector<DimSet, 12> apart;
  // Those that are a side of some product's matrices.
  DimSet sides = 0;
  // Those that wide loops run along.
  DimSet expected = 0;
  // Those that recurrences go along, and those along which they take one step at a time.
  DimSet scanned = 0;
  DimSet stepped = 0;
  // The steps that a tile has at once, if not all.
  int64_t chunk = 0;
  bool scatters = false;
  bool can_be_flat = true;
  // For each read or write at an index, the dimensions of that.
  SmallVector<DimSet, 4> indexed;
  // A tensor, once for each sweep that reads or writes it.
  SmallVector<const View*, 20> views;
};

class Tiling {
 public:
  Tiling(const Space& space, DimSet tiled, const Demands& demands);

  // The best of these dimensions for vectors to run along.
  int column_among(DimSet dims) const;
  int column() const { return column_; }
  const PerDim& extents() const { return extents_; }
  // The points of the sweep that has the most.
  int64_t points() const { return points_; }
  DimSet widest() const { return widest_; }
  // Whether it has so few tiles, for so much work, that threads should share each sweep instead.
  bool is_too_coarse() const;

  int64_t parts() const { return parts_; }
  // Whether parts would meet in a result that only these dimensions part, and so each need their
  // own.
  bool is_shared(DimSet kept) const { return parts_ > 1 && (split_ & ~kept); }
  int64_t first_tile(int64_t part) const { return splits_ * part / parts_ * (tiles_ / splits_); }
  // Sets the tile's start and extent on each tiled dimension.
  void locate(int64_t tile, PerDim& start, PerDim& extents) const;
  // Whether some tensor has 16-bit floats.
  bool widens() const;

 private:
  DimSet in_all_results() const;
  int64_t largest_tensor() const;
  int64_t shared_points(DimSet split) const;
  void rate_columns();
  void choose_extents();
  void choose_parts();
  int64_t tiles_along(int dim) const {
    return (space_.size(dim) + extents_[dim] - 1) / extents_[dim];
  }

  const Space& space_;
  const DimSet tiled_;
  const Demands& demands_;
  DimSet widest_ = 0;
  int64_t points_ = -1;
  // Roughly, the cycles for each point if vectors run along that dimension.
  float costs_[kMostDims];
  int column_;
  PerDim extents_;
  // The dimensions that have several tiles, slowest first. Parts differ along the first few.
  SmallVector<int, 6> order_;
  DimSet split_ = 0;
  int64_t splits_ = 1;
  int64_t tiles_ = 1;
  int64_t parts_ = 1;
};

}  // namespace opwright::detail::sweeps
