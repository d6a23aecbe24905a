// Tiling seen as broadcasting.
#pragma once

#include <algorithm>

#include "opwright/errors.h"

namespace opwright::support {

struct Tiling {
  // The shape that `tile` gives.
  Shape result;
  // The result with each axis split into its repeats and its size, and the source with a 1 in place
  // of the repeats. Axes of size 1 are left out, so unless the result is empty these are valid
  // shapes.
  Shape split_result;
  Shape split_source;
};

inline Tiling tiling_of(const Shape& shape, const IntArray& repeat_times) {
  Tiling tiling;
  for (size_t back = std::max(shape.size(), repeat_times.size()); back > 0; --back) {
    const int64_t size = back <= shape.size() ? shape[shape.size() - back] : 1;
    const int64_t times =
        back <= repeat_times.size() ? repeat_times[repeat_times.size() - back] : 1;
    if (times < 0) throw ValueError("repeat_times cannot be negative, but is ", repeat_times);
    int64_t product;
    if (__builtin_mul_overflow(size, times, &product)) {
      throw ValueError("repeat_times ", repeat_times, " is too large for shape ", shape);
    }
    tiling.result.push_back(product);
    if (times != 1) {
      tiling.split_result.push_back(times);
      tiling.split_source.push_back(1);
    }
    if (size != 1) {
      tiling.split_result.push_back(size);
      tiling.split_source.push_back(size);
    }
  }
  numel_of(tiling.result);
  return tiling;
}

}  // namespace opwright::support
