// The gradient function of a composite op.
#include "opwright/detail/rerun.h"

#include "autograd/pull_back.h"
#include "call/primitives.h"
#include "opwright/detail/call.h"

namespace opwright::detail::steps {
namespace {

// A graph can be differentiated later, whatever required a gradient while it was traced.
bool is_tracing() { return thread_state().mode & kTracing; }

}  // namespace

bool needs_history(std::initializer_list<TensorArgument> tensors) {
  if (thread_state().mode & kNoGrad) return false;
  for (const TensorArgument& argument : tensors) {
    for (size_t i = 0; i < argument.size(); ++i) {
      if (argument[i].requires_grad()) return true;
    }
  }
  return is_tracing();
}

Tensor on_meta(const Tensor& tensor) {
  return tensor ? Tensor::empty(tensor.shape(), tensor.dtype(), Place::meta()) : tensor;
}

TensorList on_meta(const TensorList& tensors) {
  TensorList results;
  for (const Tensor& tensor : tensors) results.push_back(on_meta(tensor));
  return results;
}

Rerun::Rerun(std::initializer_list<TensorArgument> tensors)
    : keeps_history_(needs_history(tensors)) {}

Tensor Rerun::track(const Tensor& input, Tensor* target) {
  if (!target || !input || !is_floating(input.dtype())) return input;
  // Each gets a node of its own, as one may have been computed from another.
  const bool stays_linked = keeps_history_ && (input.requires_grad() || is_tracing());
  Tensor source = stays_linked ? primitives.copy(input) : input.detach();
  if (!source.requires_grad()) source.set_requires_grad();
  sources_.push_back(source);
  targets_.push_back(target);
  return source;
}

TensorList Rerun::track(const TensorList& inputs, const TensorPointers& targets) {
  TensorList sources;
  for (size_t i = 0; i < inputs.size(); ++i) {
    sources.push_back(track(inputs[i], i < targets.size() ? targets[i] : nullptr));
  }
  return sources;
}

void Rerun::seed(const char* name, const Tensor& gradient, const Tensor& output) {
  if (!gradient || !output) return;
  // A list has a place for each member, also for one that has no derivative.
  if (!is_floating(output.dtype()) && !is_floating(gradient.dtype())) return;
  expect_gradient(name, gradient, output.meta());
  roots_.push_back(output);
  seeds_.push_back(gradient);
}

void Rerun::seed(const char* name, const TensorList& gradients, const TensorList& outputs) {
  if (!gradients.empty() && gradients.size() != outputs.size()) {
    throw ValueError(name, " must have ", outputs.size(), " members, but has ", gradients.size());
  }
  for (size_t i = 0; i < gradients.size(); ++i) seed(name, gradients[i], outputs[i]);
}

void Rerun::finish() {
  if (sources_.empty()) return;
  TensorList gradients = pull_back(roots_, sources_, seeds_, keeps_history_);
  for (size_t i = 0; i < sources_.size(); ++i) {
    const Tensor& source = sources_[i];
    *targets_[i] = gradients[i]
                       ? std::move(gradients[i])
                       : primitives.full(source.shape(), 0, source.dtype(), source.place());
  }
}

}  // namespace opwright::detail::steps
