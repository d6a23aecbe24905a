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

}  // namespace opwright
