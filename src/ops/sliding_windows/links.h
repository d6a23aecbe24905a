// Which pixel each tap of a filter reads for each pixel that is written. A convolution and the
// gradient of its input differ in little else. A tap that lies on the padding has no link.
#pragma once

#include <algorithm>
#include <array>

#include "ops/sliding_windows/sliding.h"

namespace opwright::support {

// From the input to the output, or back.
enum class Direction { forward, backward };

class AxisLinks {
 public:
  AxisLinks(const Windows& windows, Direction direction)
      : taps(windows.kernel),
        sources(direction == Direction::forward ? windows.input : windows.count),
        targets(direction == Direction::forward ? windows.count : windows.input),
        windows_(windows),
        direction_(direction) {}

  // Negative if there is no link.
  int64_t source(int64_t target, int64_t tap) const {
    int64_t found = 0;
    if (direction_ == Direction::forward) {
      found = windows_.position(target, tap);
    } else {
      const int64_t distance = target - windows_.position(0, tap);
      found = distance % windows_.stride == 0 ? distance / windows_.stride : -1;
    }
    return found < sources ? found : -1;
  }

  // Targets of one kind have links at the same taps, all of which lie in [kind[0], kind[1]).
  using Kind = std::array<int64_t, 3>;
  Kind kind_of(int64_t target) const {
    const auto taps_below = [&](int64_t distance) {
      return std::min(divide_up(std::max<int64_t>(distance, 0), windows_.dilation), taps);
    };
    if (direction_ == Direction::forward) {
      const int64_t start = windows_.position(target, 0);
      return {taps_below(-start), taps_below(sources - start), 0};
    }
    const int64_t from_first = target - windows_.position(0, 0);
    return {taps_below(target - windows_.position(sources - 1, 0)), taps_below(from_first + 1),
            from_first % windows_.stride};
  }

  const int64_t taps, sources, targets;

 private:
  const Windows windows_;
  const Direction direction_;
};

}  // namespace opwright::support
