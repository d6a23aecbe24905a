#include "ops/common/axes.h"
#include "ops/rearranging/tiling.h"
#include "opwright/op/flip.h"
#include "opwright/op/roll.h"
#include "opwright/op/tile.h"
#include "opwright/op/tril.h"

namespace opwright::infer_meta {

void TileInferMeta(const MetaTensor& x, const IntArray& repeat_times, MetaTensor* out) {
  *out = MetaTensor(support::tiling_of(x.shape(), repeat_times).result, x.dtype());
}

void FlipInferMeta(const MetaTensor& x, const IntArray& axis, MetaTensor* out) {
  // Throws for an axis that is out of range or named twice.
  support::reduced_axes(x.rank(), axis);
  *out = x;
}

void RollInferMeta(const MetaTensor& x, const IntArray& shifts, const IntArray& axis,
                   MetaTensor* out) {
  if (shifts.size() != (axis.empty() ? 1 : axis.size())) {
    throw ValueError("shifts must hold one shift for each of axis ", axis,
                     ", or one if that is empty, but is ", shifts);
  }
  for (const int64_t each : axis) normalize_axis(each, x.rank());
  *out = x;
}

void TriangleInferMeta(const MetaTensor& x, MetaTensor* out) {
  if (x.rank() < 2) throw ValueError("x must have at least 2 axes, but has shape ", x.shape());
  *out = x;
}

}  // namespace opwright::infer_meta
