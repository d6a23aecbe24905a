// Moving a pass's gradients to the grads of leaves, and of tensors that retain theirs.
#pragma once

#include "autograd/backward_pass.h"
#include "autograd/leaf.h"

namespace opwright::detail {

// Throws in a mode under which backward() cannot run.
void expect_to_fill_grads();

// A grad, and the output of a task that it is for.
struct Receiver {
  LeafNode& holder(const BackwardPass& pass) const {
    return static_cast<LeafNode&>(retainer ? *retainer : *pass.plan().task(task).node);
  }

  uint32_t task;
  uint32_t output;
  // Null for a leaf.
  Ref<Node> retainer;
};
using Receivers = SmallVector<Receiver, 8>;

// Also has the pass keep their gradients.
Receivers find_receivers(BackwardPass& pass);

// Whatever can fail, short of a lack of memory, comes before any grad changes.
void accumulate_all(BackwardPass& pass, Span<Receiver> receivers);

}  // namespace opwright::detail
