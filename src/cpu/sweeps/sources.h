// Bringing a block of one read to a sweep: in place where that can be, and else through a buffer.
#pragma once

#include <vector>

#include "cpu/sweeps/space.h"

namespace opwright::detail {

constexpr int64_t whole_lanes(int64_t count) { return (count + kLanes - 1) / kLanes * kLanes; }

// A subscript that may fall outside its axis.
struct Limit {
  int64_t size;
  // Its value is the offset, plus and minus the positions on these dimensions, plus the index.
  int64_t offset;
  DimSet plus;
  DimSet minus;
  View index;
  // How far one step of the index moves in the source.
  int64_t index_stride;
};

// Where a thread is. A block starts at `at`, inside the tile that starts at `tile`.
struct Cursor {
  char* scratch;
  int rank;
  PerDim tile;
  PerDim at;
};

struct Source {
  enum Kind {
    kMemory,
    kTile,      // one tile's worth, which starts `scratch_offset` bytes into the scratch memory
    kPosition,  // no memory: each element is its own offset
  };

  // Where the block's first element is, as a count of elements.
  int64_t offset_at(const Cursor& cursor) const {
    int64_t total = offset;
    for (int dim = 0; dim < cursor.rank; ++dim) {
      total += (cursor.at[dim] - (kind == kTile ? cursor.tile[dim] : 0)) * view.strides[dim];
    }
    return total;
  }
  char* start(const Cursor& cursor) const {
    return kind == kTile ? cursor.scratch + scratch_offset : view.data;
  }

  Kind kind = kMemory;
  View view;
  int64_t offset = 0;
  int64_t scratch_offset = 0;
  std::vector<Limit> limits;
};

// A source, as one sweep takes it.
struct Feed {
  // Whether a block that is at least kLanes long can be read where it lies.
  bool is_direct() const {
    return source.kind != Source::kPosition && source.limits.empty() &&
           source.view.dtype == dtype && source.view.strides[column] == 1;
  }
  bool may_repeat() const {
    return !is_matrix && source.limits.empty() && source.view.strides[column] == 0;
  }
  // What its buffer must hold, for blocks up to this size.
  int64_t buffer_bytes(int64_t rows, int64_t count) const;
  // Whether the two put the same values in their buffers, and so can share one.
  bool is_like(const Feed& other) const;
  Lanes read(const Cursor& cursor, int64_t rows, int64_t count) const;

  Source source;
  DType dtype;
  int row;
  int column;
  // For folds, copies and products, which take rows of any length, but only written out in full.
  bool is_matrix;
  // In the scratch memory.
  int64_t buffer = 0;
};

// The start of each buffer says what it holds, so that a block is not brought twice in a row.
struct alignas(64) BufferLabel {
  int64_t offset;
  int64_t rows;
  int64_t count;
};

}  // namespace opwright::detail
