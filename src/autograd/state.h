// The outputs that autograd treats as constants.
#pragma once

#include "opwright/detail/op.h"

namespace opwright::detail {

// Whether this output is an input that the op only updates, such as a running mean.
inline bool is_state(const Op& op, const TensorSpec& output) {
  return output.has(kView | kInPlace) && op.inputs[output.source].has(kMutated);
}

}  // namespace opwright::detail
