// One launch of a stage's kernel, as the host plans it.
#pragma once

#include "cpu/sweeps/space.h"
#include "opwright/detail/cuda/runtime.h"

namespace opwright::detail::cuda {

using sweeps::has_dim, sweeps::PerDim, sweeps::View;

// A subscript on one dimension. `index` has no dtype if there is none.
struct Move {
  int dim;
  DimSet plus = 0;
  DimSet minus = 0;
  int64_t offset = 0;
  View index;
};

// Where some elements are. With none of the three, a read gives zeros and a result is not wanted.
struct Access {
  bool exists() const { return view.data || local >= 0 || position >= 0; }

  View view;
  // Among the job's temporaries.
  int local = -1;
  // The dimension whose positions it reads.
  int position = -1;
  std::vector<Move> moves;
};

struct Write {
  bool is_scatter() const { return !target.moves.empty(); }

  Access target;
  Fold fold = Fold::none;
  DimSet folded = 0;
  // As a Result's.
  uint32_t reads = ~0u;
  uint32_t flags = 0;
};

// A sweep.
struct Step {
  int element;
  DimSet dims;
  std::vector<Access> reads;
  std::vector<Write> writes;
  // For a recurrence: its dimension, and a number that its steps share.
  int along = -1;
  int cycle = -1;
  bool is_backwards = false;
  bool is_carried = false;
  // If it has one state, which it reads only one position back: that read, and that result.
  int state_read = -1;
  int state_write = -1;
  bool is_linear = false;
};

// What each tile has of its own.
struct Local {
  DimSet dims;
  DType dtype;
  int fastest;
};

struct Job {
  int64_t points(DimSet dims) const { return points(dims, sizes); }
  int64_t points(DimSet dims, const PerDim& extents) const;
  // Contiguous, with each run along `fastest` padded to a multiple of `lanes`. Gives the count.
  int64_t pack(DimSet dims, const PerDim& extents, int fastest, int lanes, PerDim* strides) const;
  // The dimension along which most of a step's elements are adjacent. -1 if it has only one point.
  int vector_of(const Step& step, DimSet among) const;
  int lanes() const { return lanes_for(kernel.dtype); }

  Context ctx;
  StageKernel kernel;
  int rank;
  // What subscripts are checked against.
  PerDim limits;
  PerDim sizes;
  // Not zero only where the size is one.
  PerDim begin{};
  DimSet tiled = 0;
  std::vector<Step> steps;
  std::vector<Local> locals;
  const int* condition = nullptr;
  int* restart = nullptr;
};

}  // namespace opwright::detail::cuda
