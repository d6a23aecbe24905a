// Tells autograd's calls of a gradient function, whose arguments come from the forward, from direct
// calls, which may pass anything.
#pragma once

#include "opwright/detail/op.h"
#include "opwright/meta_tensor.h"

namespace opwright::detail {

bool is_autograd_call() noexcept;
// Returns what it was on this thread.
bool swap_autograd_call(bool on) noexcept;

// Within its scope, a gradient function takes arguments that it cannot check on trust.
class AutogradCall {
 public:
  explicit AutogradCall(bool on = true) : started_(on && !swap_autograd_call(true)) {}
  AutogradCall(const AutogradCall&) = delete;
  ~AutogradCall() {
    if (started_) swap_autograd_call(false);
  }

 private:
  bool started_;
};

// In a direct call, throws if the gradient is present.
void refuse_unchecked(const char* name, TensorArgument gradient);
// The same, where the forward's infer_meta leaves the shape to its kernel.
void refuse_if_deferred(const char* name, const Tensor& gradient, const MetaTensor& of);
void refuse_if_deferred(const char* name, const TensorList& gradients, const MetaTensorList& of);
// The same, where only having its shape shows that the gradient fits a saved input.
void refuse_if_unlike(const char* name, TensorArgument gradient, TensorArgument saved);
// For a list that is as long as an input which the gradient does not take.
[[noreturn]] size_t refuse_length(const Op& op, const char* output);

}  // namespace opwright::detail
