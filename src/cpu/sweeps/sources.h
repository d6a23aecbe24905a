// Bringing a block of one read to a sweep: in place where that can be, and else through a buffer.
#pragma once

#include <vector>

#include "cpu/sweeps/space.h"

namespace opwright::detail::sweeps {

// The generator keeps to this.
inline constexpr int kMostOperands = 40;

constexpr int64_t whole_lanes(int64_t count) { return (count + kLanes - 1) / kLanes * kLanes; }

// A subscript that may fall outside its axis.
struct Limit {
  int64_t size;
  // Its value is the offset, plus and minus the positions on these dimensions, plus the index.
  int64_t offset;
  DimSet plus;
  DimSet minus;
  View index;
  // How far one step of the index moves in the source. Zero if there is no index.
  int64_t index_stride;
};

// Where a thread is. A block starts at `at`, inside the tile that starts at `tile`.
struct Cursor {
  int64_t offset_in(const View& view) const {
    int64_t offset = 0;
    for (int dim = 0; dim < rank; ++dim) offset += at[dim] * view.strides[dim];
    return offset;
  }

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
    if (kind != kTile) return offset + cursor.offset_in(view);
    int64_t total = offset;
    for (int dim = 0; dim < cursor.rank; ++dim) {
      total += (cursor.at[dim] - cursor.tile[dim]) * view.strides[dim];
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
  // Sets the dimensions of its blocks.
  void aim(int row, int column, Motion motion);
  // What its buffer must hold, for blocks up to this size.
  int64_t buffer_bytes(int64_t rows, int64_t count) const;
  // Whether the two put the same values in their buffers, and so can share one.
  bool is_like(const Feed& other) const;
  Lanes read(const Cursor& cursor, int64_t rows, int64_t count) const {
    if (!is_direct || is_matrix || (count < kLanes && !repeats)) return bring(cursor, rows, count);
    const int64_t item = size_of(dtype);
    return {source.start(cursor) + source.offset_at(cursor) * item, source.view.strides[row] * item,
            repeats > 0};
  }
  Lanes bring(const Cursor& cursor, int64_t rows, int64_t count) const;
  // With its short rows end to end, as one.
  Lanes read_flat(const Cursor& cursor, int64_t rows, int64_t count) const;

  Source source;
  DType dtype;
  int row;
  int column;
  // For a product, which takes rows of any length, but only written out in full.
  bool is_matrix;
  // Whether a block that is at least kLanes long can be read where it lies.
  bool is_direct;
  // If it stays the same along a row, how many times the loop needs that value. Else zero.
  int repeats;
  // In the scratch memory.
  int64_t buffer = 0;
  // The sink of its own sweep whose earlier rows it reads, or -1, and where they are from each row.
  int carried = -1;
  int64_t carried_from = 0;
};

// The start of each buffer says what it holds, so that a block is not brought twice in a row.
struct alignas(64) BufferLabel {
  int64_t offset;
  int64_t rows;
  int64_t count;
};

}  // namespace opwright::detail::sweeps
