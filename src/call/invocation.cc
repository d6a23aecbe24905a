#include "call/invocation.h"

#include "opwright/detail/thread_state.h"

namespace opwright::detail {
namespace {

template <size_t Index = 0>
Attribute attribute_from(const Value& value) {
  using Type = std::variant_alternative_t<Index, Attribute>;
  if constexpr (Index + 1 < std::variant_size_v<Attribute>) {
    if (!value.is<Type>()) return attribute_from<Index + 1>(value);
  }
  return Attribute(std::in_place_index<Index>, value.as<Type>());
}

}  // namespace

Invocation Invocation::unbox(const Op& op, const Value* next) {
  Invocation call{&op};
  for (const TensorSpec& spec : op.inputs) {
    call.inputs.push_back(spec.has(kList) ? next->as<TensorList>()
                                          : TensorList{next->as<Tensor>()});
    ++next;
  }
  for (size_t i = 0; i < op.attributes.size(); ++i)
    call.attributes.push_back(attribute_from(*next++));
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
  SmallVector<Value, 16> values;
  for (size_t i = 0; i < inputs.size(); ++i) {
    values.push_back(op->inputs[i].has(kList) ? Value(inputs[i]) : Value(inputs[i][0]));
  }
  for (const Attribute& attribute : attributes) {
    values.push_back(std::visit([](const auto& held) { return Value(held); }, attribute));
  }
  if (!op->has(kGradient)) return (op->whole ? op->whole : op)->boxed(values.data());

  TensorLists outputs(wanted.size());
  std::vector<TensorPointers> pointers(wanted.size());
  for (size_t i = 0; i < wanted.size(); ++i) {
    outputs[i].resize(wanted[i].size());
    for (size_t member = 0; member < wanted[i].size(); ++member) {
      pointers[i].push_back(wanted[i][member] ? &outputs[i][member] : nullptr);
    }
    values.push_back(op->outputs[i].has(kList) ? Value(pointers[i]) : Value(pointers[i][0]));
  }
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
