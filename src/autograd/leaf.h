// The node behind a leaf tensor. It owns the gradient, so the graph need not own the tensor.
#pragma once

#include "opwright/detail/node.h"

namespace opwright::detail {

class LeafNode final : public Node {
 public:
  // Throws if the leaf, or its grad, has changed shape or dtype since a graph took this node.
  void expect_to_fit() const;
  void accumulate(Tensor gradient);
  // For such a change of the leaf. `next`, unless null, takes over the hooks.
  void retire(LeafNode* next);
  // The retired nodes of the same leaf that a graph may still lead to.
  const std::vector<Ref<Node>>& predecessors() const { return predecessors_; }

  Tensor grad;

 private:
  void accumulate_unlocked(Tensor& gradient);

  std::vector<Ref<Node>> predecessors_;
  bool retired_ = false;
};

// The leaf's node, which is made if it has none.
LeafNode& make_leaf_node(const Tensor& tensor);

// For a gradient from the user's code, which may be a buffer that its next call overwrites while
// the pass still holds it. A copy, unless nothing else has its memory.
Tensor kept_from_user(Tensor gradient);

// a + b, in the buffer of `a` if nothing else can see it.
Tensor add_gradients(Tensor a, const Tensor& b);

}  // namespace opwright::detail
