// One sweep over one tile, block by block.
#pragma once

#include "cpu/sweeps/sources.h"

namespace opwright::detail {

struct Step {
  // `extents` are the tile's. Returns false if float32 has proved too narrow.
  bool run(Cursor& cursor, const PerDim& extents, int64_t part) const;

  const Sweep* sweep;
  // Null for a sweep with no element function.
  const ElementLoop* loop = nullptr;
  DType dtype;
  DimSet dims;
  Fold fold;
  DimSet folded;

  // A block is rows by columns. A product also goes over a third dimension, which it folds.
  int row;
  int column;
  int depth;
  PerDim block;
  // The dimensions along which a tile has more than one block, slowest first.
  SmallVector<int, 6> loops;

  std::vector<Feed> feeds;
  Source target;
  // Elements from one part's own copy of the target to the next, or zero if all share one.
  int64_t part_stride = 0;
  // Where a block's values wait in the scratch memory to be folded or converted.
  int64_t values = 0;

  // A tensor that goes by once, whose next tile this step asks for, and one tile's bytes of it.
  Source stream;
  int64_t stream_bytes = 0;
};

}  // namespace opwright::detail
