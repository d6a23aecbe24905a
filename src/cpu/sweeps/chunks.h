// A tile of a long recurrence takes a chunk of its steps at a time, and so never holds them all.
//
// A table keeps each state's last steps in each chunk, for the next chunk to start from. If the
// stage has states that run against the order of the chunks, an earlier pass fills their tables.
#pragma once

#include <optional>
#include <vector>

#include "cpu/sweeps/stage.h"
#include "cpu/sweeps/steps.h"

namespace opwright::detail::sweeps {

// Where a state passes from one chunk to the next.
struct Seam {
  const Result* state;
  bool is_backwards;
  // How many steps back it is read.
  int64_t depth;
  // It has the state's dimensions, with that many steps for each chunk.
  View table;
};

struct Chunks {
  // None if some sweep needs steps that are far apart. `step_bytes` is what a tile holds of one.
  static std::optional<Chunks> of(const Run& run, Span<int> sweeps, const Flags& wanted,
                                  int64_t step_bytes);

  // The results that the pass before must compute, if there are any.
  Flags wanted_earlier(const Run& run, Span<int> sweeps, const Flags& wanted) const;
  const Seam* seam_of(const Result* result) const;
  // The first step of the chunk that comes after so many others.
  int64_t start(int64_t done) const { return (is_backwards ? count - 1 - done : done) * length; }

  // These move a state's steps between its table and its place in the tile.
  void resume(const Sink& sink, const Cursor& cursor, const PerDim& extents) const;
  void suspend(const Sink& sink, const Cursor& cursor, const PerDim& extents) const;

  int dim;
  int64_t length;
  int64_t count;
  bool is_backwards;
  std::vector<Seam> seams;
  // By number, the sweeps that run once, after the last chunk.
  Flags closes;
};

}  // namespace opwright::detail::sweeps
