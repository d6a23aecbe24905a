#include "call/invocation.h"

#include "opwright/detail/thread_state.h"

namespace opwright::detail {
namespace {

template <size_t Index = 0>
Attribute blank_alternative(size_t index) {
  if constexpr (Index + 1 < std::variant_size_v<Attribute>) {
    if (index != Index) return blank_alternative<Index + 1>(index);
  }
  return Attribute(std::in_place_index<Index>);
}

}  // namespace

Attribute blank_attribute(AttributeKind kind) {
  return blank_alternative(static_cast<size_t>(kind));
}

int Op::differentiated_input(size_t output) const {
  for (size_t i = 0; roles.size() && i < inputs.size(); ++i) {
    const int position = roles[inputs.size() + attributes.size() + output].position;
    if (roles[i].origin == Role::kInput && roles[i].position == position) return i;
  }
  return -1;
}

BoxedArguments box_arguments(const Op& op, Span<TensorArgument> inputs,
                             const std::vector<Attribute>& attributes,
                             const std::vector<TensorPointers>& targets) {
  BoxedArguments values;
  for (size_t i = 0; i < inputs.size(); ++i) {
    values.push_back(op.inputs[i].has(kList) ? Value(inputs[i].list()) : Value(inputs[i].tensor()));
  }
  for (const Attribute& attribute : attributes) {
    values.push_back(std::visit([](const auto& held) { return Value(held); }, attribute));
  }
  for (size_t i = 0; i < targets.size(); ++i) {
    values.push_back(op.outputs[i].has(kList) ? Value(targets[i]) : Value(targets[i][0]));
  }
  return values;
}

Invocation Invocation::unbox(const Op& op, const Value* next) {
  Invocation call{&op};
  for (const TensorSpec& spec : op.inputs) {
    call.inputs.push_back(spec.has(kList) ? next->as<TensorList>()
                                          : TensorList{next->as<Tensor>()});
    ++next;
  }
  for (const AttributeSpec& spec : op.attributes) {
    std::visit([&](auto& held) { held = next++->as<std::decay_t<decltype(held)>>(); },
               call.attributes.emplace_back(blank_attribute(spec.kind)));
  }
  for (size_t i = 0; op.has(kGradient) && i < op.outputs.size(); ++i, ++next) {
    if (op.outputs[i].has(kList)) {
      const TensorPointers& pointers = next->as<TensorPointers>();
      call.wanted.emplace_back(pointers.begin(), pointers.end());
    } else {
      call.wanted.push_back({next->as<Tensor*>() != nullptr});
    }
  }
  return call;
}

TensorLists Invocation::call() const {
  SmallVector<TensorArgument, 8> given;
  for (size_t i = 0; i < inputs.size(); ++i) {
    given.push_back(op->inputs[i].has(kList) ? TensorArgument(inputs[i]) : inputs[i][0]);
  }
  TensorLists outputs(wanted.size());
  std::vector<TensorPointers> pointers(wanted.size());
  for (size_t i = 0; i < wanted.size(); ++i) {
    outputs[i].resize(wanted[i].size());
    for (size_t member = 0; member < wanted[i].size(); ++member) {
      pointers[i].push_back(wanted[i][member] ? &outputs[i][member] : nullptr);
    }
  }
  const BoxedArguments values =
      box_arguments(*op, {given.data(), given.size()}, attributes, pointers);
  if (!op->has(kGradient)) return (op->whole ? op->whole : op)->boxed(values.data());
  op->boxed(values.data());
  return outputs;
}

TensorLists Invocation::call_past_modes() const {
  // The function clears the flag, unless it throws first or no mode is on.
  struct Pass {
    Pass() { thread_state().passes_once = true; }
    ~Pass() { thread_state().passes_once = false; }
  } pass;
  return call();
}

}  // namespace opwright::detail
