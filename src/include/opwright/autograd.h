// Running backward from C++.
#pragma once

#include <optional>

#include "opwright/grad_mode.h"
#include "opwright/tensor.h"

namespace opwright {

struct GradOptions {
  // Record the gradients, so that they can be differentiated.
  bool create_graph = false;
  // Keep saved tensors for another pass. Follows create_graph unless set.
  std::optional<bool> retain_graph;
  // Give an undefined tensor, not an error, for an input that the outputs do not depend on.
  bool allow_unused = false;
};

// The gradients of `outputs` in `inputs`. No tensor's grad() changes. An output with one element
// needs no entry in `grad_outputs`.
TensorList grad(const TensorList& outputs, const TensorList& inputs,
                const TensorList& grad_outputs = {}, const GradOptions& options = {});

}  // namespace opwright
