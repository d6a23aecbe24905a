// The vector-Jacobian product, for whoever runs a function again to differentiate it.
#pragma once

#include "opwright/autograd.h"

namespace opwright::detail {

// One gradient for each input, which is absent if it is zero. Outputs that are absent, or have no
// history or no seed, add nothing.
inline TensorList pull_back(const TensorList& outputs, const TensorList& inputs,
                            const TensorList& seeds, bool create_graph) {
  TensorList roots;
  TensorList incoming;
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (!outputs[i] || !outputs[i].requires_grad() || !seeds.at(i)) continue;
    roots.push_back(outputs[i]);
    incoming.push_back(seeds[i]);
  }
  if (roots.empty()) return TensorList(inputs.size());
  return grad(roots, inputs, incoming, {create_graph, std::nullopt, /*allow_unused=*/true});
}

}  // namespace opwright::detail
