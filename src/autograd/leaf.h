// The node behind a leaf tensor. It owns the gradient, so the graph need not own the tensor.
#pragma once

#include <atomic>

#include "opwright/detail/node.h"

namespace opwright::detail {

class LeafNode final : public Node {
 public:
  ~LeafNode() override;

  // Throws if the leaf, or its grad, has changed shape or dtype since a graph took this node.
  void expect_to_fit() const;
  void expect_grad_like(const MetaTensor& meta) const;
  // Adds to the grad, in its own memory if that can be written.
  void accumulate(Tensor gradient);
  Tensor current_grad() const;
  // Undefined if there is none that can be added to in place.
  Tensor writable_grad() const;
  // For such a change of the leaf. `next`, unless null, takes over the hooks.
  void retire(LeafNode* next);
  // The retired nodes of the same leaf that a graph may still lead to.
  const std::vector<Ref<Node>>& predecessors() const { return predecessors_; }

  // Gives the old one, to be dropped after the mutex, as freeing foreign memory may run any code.
  Tensor exchange_grad(Tensor next);
  // Whether this tensor's memory is, or is part of, some tensor's grad.
  static bool is_in_a_grad(const Tensor& tensor);

  // The grad's memory was the user's choice, as a bucket is; or a copy of the leaf has it too.
  bool is_assigned = false;
  bool is_lent = false;

 private:
  friend class GradLock;

  Tensor grad_;
  // Among the nodes that have a grad.
  LeafNode* next_ = nullptr;
  LeafNode** link_ = nullptr;
  std::atomic<uint64_t> writer_ = 0;
  std::vector<Ref<Node>> predecessors_;
  bool retired_ = false;
};

// Keeps other threads from adding to a leaf's grad. Its owner may let go of the interpreter's lock.
class GradLock {
 public:
  GradLock(LeafNode& leaf, bool waits);
  GradLock(const GradLock&) = delete;
  ~GradLock();

  explicit operator bool() const { return is_held_; }

 private:
  std::atomic<uint64_t>& writer_;
  uint64_t before_ = 0;
  bool is_held_;
};

// The leaf's node, which is made if it has none.
LeafNode& make_leaf_node(const Tensor& tensor);

// For a shallow copy, which has been given the leaf's grad: neither is to add to the other's.
void note_lent_grad(const Tensor& leaf, const Tensor& copy);

// For a gradient from the user's code, which may be a buffer that its next call overwrites while
// the pass still holds it. A copy, unless nothing else has its memory.
Tensor kept_from_user(Tensor gradient);

// a + b, in the buffer of `a` if nothing else can see it.
Tensor add_gradients(Tensor a, const Tensor& b);

}  // namespace opwright::detail
