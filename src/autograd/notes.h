// What only some nodes carry.
#pragma once

#include <memory>
#include <string>

#include "opwright/detail/node.h"

namespace opwright::detail {

class GradientHook;

// What check_nan_inf throws. A backward pass adds the node's origin to it.
struct NonFiniteError : Error {
  using Error::Error;
};

struct NodeNotes {
  // The line that made the forward call, if check_nan_inf was on.
  std::string origin;
  // Reached only through hooks.h, which locks.
  std::vector<std::shared_ptr<GradientHook>> hooks;
  std::vector<Ref<Node>> retainers;  // by slot
  // See hidden_inputs.h.
  std::vector<Edge> hidden;
  // What it saves besides its inputs and outputs.
  std::vector<SavedTensor> saved;
  // The Checkpoint that can make again what was dropped of the saved tensors.
  Edge checkpoint;
  // Frees what else the node keeps for backward.
  void (*release)(Node&) = nullptr;
};

inline NodeNotes& notes_of(Node& node) {
  if (!node.notes) node.notes = new NodeNotes;
  return *node.notes;
}

}  // namespace opwright::detail
