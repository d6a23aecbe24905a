// How a composite op's steps run where autograd does not record them as they are called.
#pragma once

#include "opwright/detail/call.h"
#include "opwright/detail/thread_state.h"
#include "opwright/tensor.h"

namespace opwright::detail::steps {

// Whether steps on these tensors may be recorded, and so save some.
bool needs_history(std::initializer_list<TensorArgument> tensors);

// Autocast treats an op as a whole, and not step by step.
class Uncast {
  ModeGuard uncast_{kAutocast, false};
};

// For steps that run below autograd, where the op is one call.
class Unrecorded {
  ModeGuard no_grad_{kNoGrad, true};
  Uncast uncast_;
};

Tensor on_meta(const Tensor& tensor);
TensorList on_meta(const TensorList& tensors);
template <typename Attribute>
const Attribute& on_meta(const Attribute& attribute) {
  return attribute;
}
inline MetaTensor meta_of(const Tensor& tensor) { return tensor.meta(); }
inline MetaTensorList meta_of(const TensorList& tensors) { return metas_of(tensors); }

// Runs steps for their results' shapes, unseen by any mode. They are absent if they depend on data.
template <typename Result, typename... Parameters, typename... Arguments>
Result infer(Result (&steps)(Parameters...), const Arguments&... arguments) {
  const Unrecorded unrecorded;
  const ModeGuard unseen(Mode(kTracing | kProfiling | kWatchingReads | kCheckpointing), false);
  try {
    return steps(on_meta(arguments)...);
  } catch (const NeedsData&) {
    return {};
  }
}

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
  Uncast uncast_;
  TensorList sources_, roots_, seeds_;
  TensorPointers targets_;
};

}  // namespace opwright::detail::steps
