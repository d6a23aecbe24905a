// Running one stage: laying out its steps and their memory, and going over its tiles.
#pragma once

#include <vector>

#include "cpu/sweeps/space.h"

namespace opwright::detail {

// What the stages of one call share.
struct Run {
  const View& view_of(const Read& read) const {
    return read.source == Read::kInput ? inputs[read.number] : results[read.number];
  }
  DType dtype_of(const Sweep& sweep) const {
    return sweep.flags & kExact ? DType::float64 : call.dtype;
  }

  const SweepCall& call;
  const Space space;
  std::vector<View> inputs;
  // For each sweep. A result has a dtype here once it is known in full.
  std::vector<View> results;
};

// Runs these sweeps, which are in order. Returns false if float32 has proved too narrow.
bool run_stage(Run& run, AxisSet tiled, Span<int> sweeps);

}  // namespace opwright::detail
