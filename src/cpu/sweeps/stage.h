// Running one stage over all of its tiles.
#pragma once

#include "cpu/sweeps/space.h"

namespace opwright::detail::sweeps {

using Flags = SmallVector<bool, 32>;

// What the stages of one call share.
struct Run {
  const View& view_of(const Read& read) const {
    return read.source == Read::kInput ? inputs[read.number] : results[read.number];
  }
  bool knows(int result) const { return results[result].dtype != DType::undefined; }

  const SweepCall& call;
  const Space space;
  SmallVector<View, 6> inputs;
  // Each has a dtype once it is known in full.
  SmallVector<View, 16> results;
  // It only finds out whether the call would fail, and so drops what it would add to a total.
  bool rehearses = false;
};

// The part of an output that a result fills.
View output_of(const Run& run, const Result& result);

// Those that have a result which is wanted.
SmallVector<int, 16> sweeps_for(const Schedule& schedule, Span<int> sweeps, const Flags& wanted);

// Runs these sweeps, which are in order, for the results that are wanted. Returns false if float32
// has proved too narrow.
bool run_stage(Run& run, AxisSet tiled, Span<int> sweeps, const Flags& wanted);

}  // namespace opwright::detail::sweeps
