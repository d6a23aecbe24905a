// Sorts the pixels that a convolution writes by the taps that reach them. All the pixels of one
// stencil can then share a loop over its taps, which tests for no edge.
#pragma once

#include <vector>

#include "ops/sliding_windows/links.h"

namespace opwright::support {

// Each pair of a row tap and a column tap is a tap, whose offsets are the sums of theirs. It reads
// for a point at the point's source plus its distance.
struct Stencil {
  struct Tap {
    int64_t weight, distance;
  };
  struct Point {
    int64_t source, target;
  };
  template <typename Item>
  struct Range {
    const Item* begin() const { return first; }
    const Item* end() const { return last; }

    const Item *first, *last;
  };

  Range<Tap> row_taps, column_taps;
  Range<Point> points;
};

// Together they have each pixel of one plane once.
class Stencils {
 public:
  static constexpr int64_t kMostPoints = 64;

  // Offsets count `step` for each pixel, and for each weight.
  Stencils(const Sliding& sliding, Direction direction, int64_t step);
  Stencils(const Stencils&) = delete;

  int64_t size() const { return stencils_.size(); }
  const Stencil& operator[](int64_t index) const { return stencils_[index]; }

 private:
  // The same along one axis.
  struct AxisStencil {
    std::vector<Stencil::Tap> taps;
    std::vector<Stencil::Point> points;
  };
  // What one step along the axis adds to each kind of offset.
  struct Steps {
    int64_t weight, source, target;
  };
  static std::vector<AxisStencil> along(const AxisLinks& links, Steps steps);

  std::vector<AxisStencil> down_, across_;
  std::vector<Stencil::Point> points_;
  std::vector<Stencil> stencils_;  // these point into the others
};

}  // namespace opwright::support
