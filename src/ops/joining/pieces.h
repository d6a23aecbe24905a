// What the ops that join and cut tensors share.
#pragma once

#include "ops/common/op.h"

namespace opwright::support {

inline DType common_dtype(const MetaTensorList& x) {
  if (x.empty()) throw ValueError("x must hold at least one tensor, but is empty");
  DType dtype = DType::undefined;
  for (const MetaTensor& member : x) dtype = promote(dtype, member.dtype());
  return dtype;
}

inline int64_t existing_axis(In x, Scalar axis) {
  const int64_t given = integer_of("axis", axis);
  if (x.rank() == 0) throw ValueError("x must have at least one axis, but is 0-d");
  return normalize_axis(given, x.rank());
}

// One op cuts all the pieces, so that the next order joins them in one pass too.
inline void hand_out(TensorList pieces, const TensorPointers& wanted) {
  for (size_t i = 0; i < wanted.size(); ++i) {
    if (wanted[i]) *wanted[i] = std::move(pieces[i]);
  }
}

}  // namespace opwright::support
