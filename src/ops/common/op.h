// What nearly every op's file needs: for its infer_meta functions, its kernels and its rules.
#pragma once

#include <algorithm>
#include <cmath>

#include "ops/common/axes.h"
#include "ops/common/checks.h"
#include "ops/common/numbers.h"
#include "opwright/declarations.h"
#include "opwright/dygraph_functions.h"
#include "opwright/math.h"
#include "opwright/operators.h"

namespace opwright {

using namespace support;

inline Tensor zeros(const Shape& shape, const Tensor& like) {
  return ops::full(shape, 0, like.dtype(), like.place());
}

// Calls body(first, size) in parallel, on blocks that cover [0, count). A block of random numbers
// is about as much work as 4096 plain elements.
template <int64_t kSize, typename Body>
void for_each_block(int64_t count, const Body& body) {
  parallel_for((count + kSize - 1) / kSize, grain_for(4096), [&](int64_t begin, int64_t end) {
    for (int64_t first = begin * kSize; first < end * kSize; first += kSize) {
      body(first, std::min(kSize, count - first));
    }
  });
}

// In contiguous memory of its own, and broadcast to `shape`.
inline Tensor copy_of(const Context& ctx, const Tensor& x, const Shape& shape) {
  Tensor copy = ctx.empty(shape, x.dtype());
  ctx.copy(x, &copy);
  return copy;
}

}  // namespace opwright
