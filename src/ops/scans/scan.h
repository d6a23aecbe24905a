// The loop that every scan shares.
#pragma once

#include "ops/common/op.h"

namespace opwright::support {

// Where a scan is, in a contiguous tensor that is seen as [outer, size, inner].
struct ScanPoint {
  int64_t element;
  int64_t outer;
  int64_t position;  // on the scanned axis
};

// Calls step(state, point) for every element, in order along the axis. Each line along it has its
// own state, which starts as `initial`. Capture by value.
template <typename State, typename Step>
void scan(AxisSplit split, bool reverse, State initial, Step step) {
  // Neighbouring lines advance together, so that memory is read in stretches.
  constexpr int64_t kLines = 1024;
  if (split.size == 0) return;
  const int64_t blocks = (split.inner + kLines - 1) / kLines;
  const int64_t grain = grain_for(split.size * std::min(split.inner, kLines));
  parallel_for(split.outer * blocks, grain, [=](int64_t begin, int64_t end) {
    State states[kLines];
    for (int64_t task = begin; task < end; ++task) {
      const int64_t outer = task / blocks;
      const int64_t first = task % blocks * kLines;
      const int64_t count = std::min(kLines, split.inner - first);
      const auto point = [=](int64_t k, int64_t line) {
        const int64_t position = reverse ? split.size - 1 - k : k;
        return ScanPoint{(outer * split.size + position) * split.inner + line, outer, position};
      };
      if (count == 1) {
        State in_registers = initial;
        for (int64_t k = 0; k < split.size; ++k) step(in_registers, point(k, first));
        continue;
      }
      std::fill_n(states, count, initial);
      for (int64_t k = 0; k < split.size; ++k) {
        OPWRIGHT_INDEPENDENT
        for (int64_t i = 0; i < count; ++i) {
          // Under that hint, clang may move a member's load before a store to it in the same step.
          State state = states[i];
          step(state, point(k, first + i));
          states[i] = state;
        }
      }
    }
  });
}

}  // namespace opwright::support
