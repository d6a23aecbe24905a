// The node behind a leaf tensor. It owns the gradient, so the graph need not own the tensor.
#pragma once

#include "opwright/detail/node.h"

namespace opwright::detail {

class LeafNode final : public Node {
 public:
  void accumulate(Tensor gradient);

  Tensor grad;

 private:
  void accumulate_unlocked(Tensor& gradient);
};

// a + b, in the buffer of `a` if nothing else can see it.
Tensor add_gradients(Tensor a, const Tensor& b);

}  // namespace opwright::detail
