// A node's hidden inputs require a gradient and were used by its forward, but it has none for them.
// A pass that needs one raises, unless the node runs a pass of its own that reaches it.
#pragma once

#include "autograd/plan.h"

namespace opwright::detail {

// For grad(): throws if one of `inputs` lies behind a hidden input of the node.
void expect_none_hidden(const Node& node, const TensorList& inputs);

// Lives while the node runs.
class OwedGradients {
 public:
  explicit OwedGradients(const Node& node);
  OwedGradients(const OwedGradients&) = delete;
  ~OwedGradients();

  // Says that a backward() over this plan has succeeded, inside all that live on this thread.
  static void pay(const Plan& plan);
  void expect_paid() const;

 private:
  const Node& node_;
  std::vector<Edge> owed_;
  OwedGradients* outer_;
};

}  // namespace opwright::detail
