// One sweep over one tile, block by block.
#pragma once

#include "cpu/sweeps/sources.h"

namespace opwright::detail::sweeps {

// Where one of a sweep's results goes.
struct Sink {
  // Null if it is not wanted.
  const Result* result = nullptr;
  // What the element function gives it as, and how that folds it.
  DType dtype;
  Fold own_fold;
  // An output that is smaller than its sweep is summed into, although the function only stores it.
  Fold fold;
  // Whether the loop folds each row into one strip.
  bool stays = false;
  DimSet dims = 0;
  // Those along which two tiles never meet in it.
  DimSet apart = 0;
  Source target;
  // False if the buffer is all that it has.
  bool is_kept = true;
  // Whether it fills an output that holds a total.
  bool adds = false;
  // A scatter's target, as its indices lead into it.
  Source scattered;
  // The elements that it has in the scratch memory, or in each part's own copy.
  int64_t count = 0;
  int64_t copies = 1;
  // In the scratch memory, for a block that cannot go straight to the target.
  int64_t buffer;
  // For a state that its own sweep carries, the earlier rows that lie beside its buffer.
  int64_t margin = 0;
};

// What a step asks for of a tensor that goes by once: part of its next tile.
struct Stream {
  const View* view;
  // In bytes: from this tile's start, and for each strip.
  int64_t start;
  int64_t step;
};

struct Step {
  // `extents` are the tile's. Returns false if float32 has proved too narrow.
  bool run(Cursor& cursor, const PerDim& extents, int64_t part) const;

  const Recurrence& recurrence() const { return sweep->recurrence; }

  const Sweep* sweep;
  // Null for a product.
  ElementLoop::Run loop = nullptr;
  const void* element = nullptr;
  bool is_wide = false;
  // Its rows are short, and its loop can take them end to end.
  bool is_flat = false;
  // The elements in one of the loop's strips.
  int lanes = kNarrowLanes;
  DimSet dims;
  // Those that it may go over in any order.
  DimSet unordered;
  // The steps of its recurrence.
  int64_t length = 0;

  // A block is rows by columns. A product also goes over a third dimension, which it folds.
  int row;
  int column;
  int depth;
  PerDim block;
  // The dimensions along which a tile has more than one block, slowest first.
  SmallVector<int, 6> loops;

  Span<Feed> feeds;
  Span<Sink> sinks;
  SmallVector<Stream, kMostAhead> streams;
};

}  // namespace opwright::detail::sweeps
