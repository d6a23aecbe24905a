// Shapes, and the checks on them that infer_meta functions and kernels share.
#pragma once

#include <cstdint>

#include "opwright/detail/small_vector.h"

namespace opwright {

// Has the usual members of std::vector<int64_t>. YAML's int[], int64_t[] and IntArray are all this.
using IntArray = detail::SmallVector<int64_t, 5>;
using Shape = IntArray;

inline constexpr size_t kMaxRank = 64;

// The number of elements. Throws ValueError for a negative size, too many axes, or an overflow.
int64_t numel_of(const Shape& shape);

// The strides, in elements, of a contiguous tensor.
IntArray contiguous_strides(const Shape& shape);

// NumPy's broadcasting. Throws ValueError if the shapes do not fit.
Shape broadcast_shapes(const Shape& a, const Shape& b);
bool broadcasts_to(const Shape& from, const Shape& to);

// Counts a negative axis from the end. A 0-d tensor accepts 0 and -1. Throws IndexError.
int64_t normalize_axis(int64_t axis, int64_t rank, const char* argument = "axis");

// A contiguous tensor seen as [outer, size, inner] around one axis.
struct AxisSplit {
  int64_t outer;
  int64_t size;
  int64_t inner;
};
AxisSplit split_at_axis(const Shape& shape, int64_t axis);

}  // namespace opwright
