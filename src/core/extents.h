// Where tensors lie in memory, for finding overlaps among many of them without trying each pair.
#pragma once

#include <tuple>
#include <vector>

#include "opwright/tensor.h"

namespace opwright::detail {

// The bytes [begin, end) of one place.
struct Extent {
  int place = 0;
  uintptr_t begin = 0;
  uintptr_t end = 0;

  bool empty() const { return begin == end; }
  bool overlaps(const Extent& other) const {
    return place == other.place && begin < other.end && other.begin < end;
  }
  bool operator<(const Extent& other) const {
    return std::tie(place, begin) < std::tie(other.place, other.begin);
  }
};

// The whole buffer, which is never empty if the tensor has one.
Extent buffer_of(const Tensor& tensor);
// From its lowest element to its highest, with the gaps between.
Extent elements_of(const Tensor& tensor);

// Whether those of two tensors meet. A proxy's elements are anywhere in its buffer.
bool overlap(const Tensor& a, const Tensor& b);

// The union of some extents.
class Extents {
 public:
  Extents() = default;
  explicit Extents(std::vector<Extent> extents);

  bool overlaps(const Extent& extent) const;

 private:
  // In order, and apart from each other.
  std::vector<Extent> merged_;
};

}  // namespace opwright::detail
