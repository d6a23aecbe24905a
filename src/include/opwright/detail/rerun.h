// How a composite op's steps run where autograd does not record them as they are called.
#pragma once

#include "opwright/detail/op.h"
#include "opwright/detail/thread_state.h"
#include "opwright/tensor.h"

namespace opwright::detail::steps {

// For steps that run below autograd, where the op is one call.
class Unrecorded {
  ModeGuard no_grad_{kNoGrad, true};
  ModeGuard uncast_{kAutocast, false};
};

// A gradient that runs its forward's steps again, and goes back through them. While one lives, ops
// are recorded.
class Rerun {
 public:
  // Takes all of the gradient's tensors, to learn whether its results need a history.
  explicit Rerun(std::initializer_list<TensorArgument> tensors);

  // What to give the steps in the place of an input, whose gradient goes to `target` if that is
  // set.
  Tensor track(const Tensor& input, Tensor* target);
  TensorList track(const TensorList& inputs, const TensorPointers& targets);
  void seed(const char* name, const Tensor& gradient, const Tensor& output);
  void seed(const char* name, const TensorList& gradients, const TensorList& outputs);
  void finish();

 private:
  bool keeps_history_;
  ModeGuard recording_{kNoGrad, false};
  ModeGuard uncast_{kAutocast, false};
  TensorList sources_, roots_, seeds_;
  TensorPointers targets_;
};

}  // namespace opwright::detail::steps
