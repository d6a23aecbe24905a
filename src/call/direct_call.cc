#include "opwright/detail/direct_call.h"

#include <utility>

#include "opwright/errors.h"

namespace opwright::detail {
namespace {

thread_local bool autograd_call = false;

}  // namespace

bool is_autograd_call() noexcept { return autograd_call; }

bool swap_autograd_call(bool on) noexcept { return std::exchange(autograd_call, on); }

void refuse_unchecked(const char* name, TensorArgument gradient) {
  for (const Tensor& member : gradient) {
    if (!member || autograd_call) continue;
    throw NotImplementedError(
        "only backward can call it, as nothing checks the shape of ", name,
        "; check that in its infer_meta, and add 'checks_shapes : true' to its entry");
  }
}

void refuse_if_deferred(const char* name, const Tensor& gradient, const MetaTensor& of) {
  if (of.is_deferred()) refuse_unchecked(name, gradient);
}

void refuse_if_deferred(const char* name, const TensorList& gradients, const MetaTensorList& of) {
  for (const MetaTensor& member : of) {
    if (member.is_deferred()) refuse_unchecked(name, gradients);
  }
}

void refuse_if_unlike(const char* name, TensorArgument gradient, TensorArgument saved) {
  for (const Tensor& member : gradient) {
    for (const Tensor& input : saved) {
      if (member && input && member.shape() != input.shape()) refuse_unchecked(name, member);
    }
  }
}

size_t refuse_length(const Op& op, const char* output) {
  throw NotImplementedError(op.name, ": only an eager backward pass knows the length of ", output,
                            "; add the input that gives it to the entry's 'args'");
}

}  // namespace opwright::detail
