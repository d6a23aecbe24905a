// What generated nodes call to reach their saved tensors and gradients.
#include "autograd/layouts.h"
#include "autograd/saved.h"
#include "call/totals.h"
#include "opwright/detail/node.h"

namespace opwright::detail {
namespace {

bool holds_state(const Node& node, size_t slot) {
  size_t index = 0;
  while (node.output_slot(index + 1) <= slot) ++index;
  return node.op->is_state(node.op->outputs[index]);
}

}  // namespace

Tensor NodeCall::unpack(const SavedTensor& saved, const char* name, const Edge& edge) const {
  if (node_.released && !saved_) throw_released(node_);
  if (!saved.tensor || !impl(saved.tensor).storage) {
    if (!saved.tensor) return {};
    const TensorImpl& self = impl(saved.tensor);
    // A program's constants need elements.
    if ((mode_ & kTracing) && !self.proxy && !saved.tensor.pattern())
      return repeated_zero(self.meta, self.place);
    if (self.place != Place::meta()) return saved.tensor;
  } else if (has_changed(saved)) {
    throw_changed(node_.op->name, name, saved);
  } else if (const DType dtype = impl(saved.tensor).saved_for; dtype != DType::undefined) {
    return unpack({Context(saved.tensor.place()).contiguous(saved.tensor, dtype)}, name, edge);
  }
  return !edge.node || (mode_ & kNoGrad) ? saved.tensor : with_history(saved.tensor, edge);
}

Tensor NodeCall::unpack_input(size_t slot, const char* name) const {
  const Node::Input& input = node_.inputs[slot];
  return unpack(saved_ ? saved_[slot] : input.saved, name, input.edge);
}

Tensor NodeCall::unpack_output(size_t slot, const char* name) const {
  const Node::Output& output = node_.outputs[slot];
  Edge edge;
  if (!(mode_ & kNoGrad) && is_floating(output.meta.dtype()) && !holds_state(node_, slot)) {
    edge = {Ref<Node>::share(&node_), static_cast<uint32_t>(slot)};
  }
  return unpack(saved_ ? saved_[node_.inputs.size() + slot] : output.saved, name, edge);
}

Tensor NodeCall::input(size_t index) const {
  return unpack_input(node_.input_slot(index), node_.op->inputs[index].name);
}

Tensor NodeCall::output(size_t index) const {
  return unpack_output(node_.output_slot(index), node_.op->outputs[index].name);
}

TensorList NodeCall::input_list(size_t index) const {
  TensorList list;
  for (size_t slot = node_.input_slot(index); slot < node_.input_slot(index + 1); ++slot) {
    list.push_back(unpack_input(slot, node_.op->inputs[index].name));
  }
  return list;
}

TensorList NodeCall::output_list(size_t index) const {
  TensorList list;
  for (size_t slot = node_.output_slot(index); slot < node_.output_slot(index + 1); ++slot) {
    list.push_back(unpack_output(slot, node_.op->outputs[index].name));
  }
  return list;
}

const SavedTensor& NodeCall::other_saved(size_t index) const {
  return saved_ ? saved_[node_.inputs.size() + node_.outputs.size() + index]
                : node_.notes->saved[index];
}

Tensor NodeCall::incoming_or_zeros(size_t slot) const {
  const MetaTensor& meta = node_.outputs[slot].meta;
  if (incoming_[slot] || !meta) return incoming_[slot];
  const DType dtype = is_floating(meta.dtype()) ? meta.dtype() : DType::float32;
  return zero_gradient(meta.with_dtype(dtype), node_.place);
}

Tensor NodeCall::output_grad(size_t index) const {
  return incoming_or_zeros(node_.output_slot(index));
}

TensorList NodeCall::output_grad_list(size_t index) const {
  TensorList list;
  for (size_t slot = node_.output_slot(index); slot < node_.output_slot(index + 1); ++slot) {
    list.push_back(incoming_or_zeros(slot));
  }
  return list;
}

TensorList NodeCall::optional_output_grad_list(size_t index) const {
  return reached_output(index) ? output_grad_list(index) : TensorList();
}

bool NodeCall::reached_output(size_t index) const {
  for (size_t slot = node_.output_slot(index); slot < node_.output_slot(index + 1); ++slot) {
    if (incoming_[slot]) return true;
  }
  return false;
}

bool NodeCall::reached(TensorFlag flag) const {
  for (size_t i = 0; i < node_.op->outputs.size(); ++i) {
    if (node_.op->outputs[i].has(flag) && reached_output(i)) return true;
  }
  return false;
}

Tensor* NodeCall::input_grad(size_t index) const {
  Result& result = results_[node_.input_slot(index)];
  return result.wanted && !result.gradient ? &result.gradient : nullptr;
}

TensorPointers NodeCall::input_grad_list(size_t index) const {
  TensorPointers pointers;
  bool any = false;
  for (size_t slot = node_.input_slot(index); slot < node_.input_slot(index + 1); ++slot) {
    any |= results_[slot].wanted;
    pointers.push_back(results_[slot].wanted ? &results_[slot].gradient : nullptr);
  }
  return any ? pointers : TensorPointers();
}

void NodeCall::pass_through(size_t index, const Tensor& gradient) {
  Tensor* result = input_grad(index);
  if (!result) return;
  const Edge& edge = node_.inputs[node_.input_slot(index)].edge;
  if (edge.node->outputs[edge.slot].meta.shape() == gradient.shape()) *result = gradient;
}

bool NodeCall::wants_more() const {
  for (size_t slot = 0; slot < node_.inputs.size(); ++slot) {
    if (results_[slot].wanted && !results_[slot].gradient) return true;
  }
  return false;
}

void NodeCall::start_addend() {
  Totals::withdraw();
  for (size_t slot = 0; slot < node_.inputs.size(); ++slot) {
    addends_.push_back(std::exchange(results_[slot].gradient, {}));
  }
}

}  // namespace opwright::detail
