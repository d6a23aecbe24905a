// Watching and replacing the gradient that reaches a tensor.
#pragma once

#include <atomic>
#include <memory>

#include "autograd/leaf.h"

namespace opwright::detail {

class GradientHook {
 public:
  virtual ~GradientHook() = default;
  // The gradient to go on with, or an undefined tensor to keep this one.
  virtual Tensor call(const Tensor& gradient) = 0;

  uint32_t slot = 0;
  std::atomic<bool> removed = false;
};

// The tensor's node owns the hook.
void add_hook(const Tensor& tensor, std::shared_ptr<GradientHook> hook);
// A copy, as a hook may add and remove others.
std::vector<std::shared_ptr<GradientHook>> hooks_of(const Node& node, uint32_t slot);
// Passes the whole gradient of one output through its hooks.
void run_hooks(const Node& node, uint32_t slot, Tensor& gradient);
// For a leaf that gets a new node.
void move_hooks(Node& from, Node& to);

// Makes backward() accumulate the gradient of a tensor that is not a leaf.
void retain_grad(const Tensor& tensor);
// What accumulates the gradient of this output. Null unless it is retained.
Ref<Node> retainer_of(const Node& node, uint32_t slot);
// For an in-place op, after which the tensor's gradient is that of its new value.
void move_retainer(const Edge& from, Node& to, uint32_t slot);

}  // namespace opwright::detail
