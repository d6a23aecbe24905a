#include "modes/dispatch.h"

#include <algorithm>

#include "autograd/interception.h"
#include "autograd/read_watch.h"
#include "core/proxy.h"
#include "opwright/detail/node.h"

namespace opwright::detail {
namespace {

// A rule is one op to its caller, so the ops inside it are not cast by their own policies.
bool concerns_autocast(const Op& op) { return op.has(kAutocastLow | kAutocastFloat32 | kHasRule); }

ReadWatch* watch_of_results() {
  ReadWatch* watch = ReadWatch::current();
  return watch && watch->wants_results() ? watch : nullptr;
}

template <typename Lists>
Ref<Proxy> find_handler(const Lists& inputs) {
  if (thread_state().mode & kTracing) return tracer();
  for (const auto& input : inputs) {
    for (const Tensor& tensor : input) {
      if (tensor && impl(tensor).proxy) return impl(tensor).proxy;
    }
  }
  return {};
}

std::optional<TensorLists> ask(Proxy& handler, const Invocation& call, bool needs_history) {
  const HandledCall handled(*call.op);
  const ModeGuard unseen(Mode(kTracing | kWatchingReads | kCheckpointing), false);
  return handler.handle(call, needs_history);
}

// For a call that the handler left to its rule, whose ops do not know what each result is for.
TensorLists run_rule(const Invocation& call, bool needs_history) {
  TensorLists outputs = call.call_past_modes();
  const Op& op = *call.op;
  if (!needs_history || !op.has(kGradient) || (thread_state().mode & kTracing)) return outputs;
  for (size_t i = 0; i < outputs.size(); ++i) {
    const int input = op.differentiated_input(i);
    if (input < 0) continue;
    const TensorList& sources = call.inputs[input];
    for (size_t member = 0; member < std::min(outputs[i].size(), sources.size()); ++member) {
      Tensor& gradient = outputs[i][member];
      if (!gradient || !sources[member] || gradient.shape() != sources[member].shape()) continue;
      Tensor placed = conformed(gradient, sources[member]);
      // A rank that holds no data cannot make a plain gradient.
      if (placed.place() == gradient.place()) gradient = std::move(placed);
    }
  }
  return outputs;
}

void store_gradients(const Op& op, TensorLists& gradients, const Value* targets) {
  for (size_t i = 0; i < gradients.size(); ++i) {
    const OutputArgument target = op.outputs[i].has(kList)
                                      ? OutputArgument(targets[i].as<TensorPointers>())
                                      : OutputArgument(targets[i].as<Tensor*>());
    for (size_t member = 0; member < target.size(); ++member) {
      if (target[member]) *target[member] = std::move(gradients[i][member]);
    }
  }
}

}  // namespace

bool intercepts(const Op& op, std::initializer_list<TensorArgument> inputs) {
  ThreadState& state = thread_state();
  if (std::exchange(state.passes_once, false)) return false;
  return (state.mode & (kCheckFinite | kProfiling)) ||
         ((state.mode & kWatchingReads) && watch_of_results()) ||
         ((state.mode & kAutocast) && concerns_autocast(op)) || find_handler(inputs);
}

// The order matters: a trace holds autocast's casts, the checks and the profile see the calls that
// have data, and a profile holds none of the checks' time.
TensorLists Recording::run_modes(const Value* arguments) {
  const uint32_t mode = thread_state().mode;
  Invocation call = Invocation::unbox(op_, arguments);
  const bool stood_in = op_.has(kSkipsInputs) && stand_in_for_meta(call);
  const bool casts = (mode & kAutocast) && concerns_autocast(op_);
  const Ref<Proxy> handler = casts || stood_in ? Ref<Proxy>() : find_handler(call.inputs);
  ReadWatch* const watch = watched_ ? watch_of_results() : nullptr;
  const bool is_followed = watch && watch->follows(call.inputs);
  std::optional<TensorLists> outputs;
  const bool needs_history = active_ && !node_;
  if (handler && (outputs = ask(*handler, call, needs_history))) {
    finish(&*outputs);
    if (mode & kCheckFinite) note_origin(*outputs);
  } else {
    // The call is made again from the top, and records itself then.
    node_ = {};
    outputs = stood_in                ? call.call()
              : casts                 ? autocast(std::move(call))
              : handler               ? run_rule(call, needs_history)
              : (mode & kCheckFinite) ? check_finite(call)
              : (mode & kProfiling)   ? profile(call)
                                      : call.call_past_modes();
  }
  if (is_followed) watch->on_results(*outputs);
  if (op_.has(kGradient)) {
    store_gradients(op_, *outputs, arguments + op_.inputs.size() + op_.attributes.size());
  }
  return std::move(*outputs);
}

}  // namespace opwright::detail
