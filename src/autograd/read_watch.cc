#include "autograd/read_watch.h"

#include <algorithm>

namespace opwright::detail {
namespace {

thread_local ReadWatch* innermost = nullptr;

bool writes_to(const Op& op, int input) {
  const auto overwrites = [&](const TensorSpec& output) {
    return output.has(kInPlace) && output.source == input;
  };
  return op.inputs[input].has(kMutated) ||
         (op.has(kWritesInPlace) && std::any_of(op.outputs.begin(), op.outputs.end(), overwrites));
}

}  // namespace

ReadWatch::ReadWatch() : before_(std::exchange(innermost, this)) {}

ReadWatch::~ReadWatch() { innermost = before_; }

ReadWatch* ReadWatch::current() {
  return thread_state().mode & kWatchingReads ? innermost : nullptr;
}

void report_read(const Tensor& tensor, Use use) {
  if (ReadWatch* watch = ReadWatch::current()) watch->on_read(tensor, use, false);
}

void report_inputs(const Op& op, std::initializer_list<TensorArgument> inputs) {
  ReadWatch* watch = ReadWatch::current();
  const Use use = op.outputs.size() == 1 && op.outputs[0].has(kBoolean) ? Use::compared
                  : thread_state().mode & kNoGrad                       ? Use::unrecorded
                                                                        : Use::recorded;
  for (size_t i = 0; watch && i < inputs.size(); ++i) {
    if (op.inputs[i].has(kShapeOnly) && !op.inputs[i].has(kDifferentiable)) continue;
    for (const Tensor& tensor : inputs.begin()[i]) {
      if (tensor) watch->on_read(tensor, use, writes_to(op, static_cast<int>(i)));
    }
  }
}

void report_new_node(const Node& node) {
  if (ReadWatch* watch = ReadWatch::current()) watch->on_new_node(node);
}

Tensor detach_and_report(const Tensor& tensor) {
  Tensor view = tensor.detach();
  if (ReadWatch* watch = ReadWatch::current()) watch->on_detach(tensor, view);
  return view;
}

}  // namespace opwright::detail
