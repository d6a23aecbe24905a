// Casts an op's floating inputs as its `autocast` key says. The casts are recorded like any other.
#include <algorithm>

#include "autograd/saved.h"
#include "call/primitives.h"
#include "modes/dispatch.h"

namespace opwright::detail {
namespace {

bool has_kernel_for(const Op& op, DType dtype) {
  return op.kernels.size() == 0 || op.has(kHasRule) ||
         std::any_of(op.kernels.begin(), op.kernels.end(),
                     [&](const KernelSlots* kernel) { return kernel->has(Place::cpu(), dtype); });
}

// Undefined if the inputs stay as they are.
DType dtype_for(const Invocation& call, uint32_t mode) {
  const Op& op = *call.op;
  if (op.has(kWritesInPlace) || !op.has(kAutocastLow | kAutocastFloat32)) return DType::undefined;
  // Whoever computes in float64 means it.
  for (const TensorList& input : call.inputs) {
    for (const Tensor& tensor : input) {
      if (tensor.dtype() == DType::float64) return DType::undefined;
    }
  }
  const DType dtype = op.has(kAutocastFloat32)  ? DType::float32
                      : mode & kAutocastFloat16 ? DType::float16
                                                : DType::bfloat16;
  return has_kernel_for(op, dtype) ? dtype : DType::undefined;
}

// A gradient may take statistics that forward kept in float32 on purpose. So where `data_type`
// picks its kernel, only what it differentiates is cast.
bool is_left_to_kernel(const Op& op, int input) {
  const TensorSpec& spec = op.inputs[input];
  if (!op.has(kGradient) || op.has(kPromotes | kFormula | kInvokes) || op.kernels.size() == 0) {
    return false;
  }
  return !spec.has(kPicksDType) &&
         std::none_of(op.outputs.begin(), op.outputs.end(),
                      [&](const TensorSpec& output) { return output.source == input; });
}

// A trainable leaf or a view of one, which is likely to outlive the graph.
bool is_lasting(const Tensor& tensor) {
  const Node* node = impl(tensor).edge.node.get();
  while (node && node->op && node->op->outputs[0].has(kView))
    node = node->inputs[0].edge.node.get();
  return node && !node->op;
}

// Backward casts again wherever it takes less memory to save what was cast.
void save_sources(const TensorLists& given, const TensorLists& casts, Node& node) {
  for (size_t i = 0, slot = 0; i < given.size(); ++i) {
    for (size_t member = 0; member < given[i].size(); ++member, ++slot) {
      const Tensor &source = given[i][member], &cast = casts[i][member];
      SavedTensor& saved = node.inputs[slot].saved;
      if (same_tensor(source, cast) || !source.requires_grad() || impl(cast).proxy ||
          !has_elements(saved))
        continue;
      if (size_of(source.dtype()) > size_of(cast.dtype()) && !is_lasting(source)) continue;
      saved = save_elements(source);
      impl(saved.tensor).saved_for = cast.dtype();
    }
  }
}

Node* node_of(const Op& op, const TensorLists& outputs) {
  for (const TensorList& output : outputs) {
    for (const Tensor& tensor : output) {
      Node* node = tensor.requires_grad() ? impl(tensor).edge.node.get() : nullptr;
      if (node && node->op == &op) return node;
    }
  }
  return nullptr;
}

}  // namespace

bool Op::is_autocast(size_t input) const {
  return !has(kWritesInPlace) && has(kAutocastLow | kAutocastFloat32) &&
         !inputs[input].has(kKeepsDType | kAsGiven | kMutated | kShapeOnly) &&
         !is_left_to_kernel(*this, input);
}

TensorLists autocast(Invocation call) {
  const Op& op = *call.op;
  const DType dtype = dtype_for(call, thread_state().mode);
  const ModeGuard off(kAutocast, false);
  if (dtype == DType::undefined) return call.call();

  const TensorLists given = call.inputs;
  for (size_t i = 0; i < given.size(); ++i) {
    if (!op.is_autocast(i)) continue;
    for (Tensor& tensor : call.inputs[i]) {
      if (is_floating(tensor.dtype()) && tensor.dtype() != dtype)
        tensor = primitives.cast(tensor, dtype);
    }
  }
  TensorLists outputs = call.call();
  if (Node* node = op.has(kGradient | kInvokes) ? nullptr : node_of(op, outputs)) {
    save_sources(given, call.inputs, *node);
  }
  // A gradient has its input's dtype.
  for (size_t i = 0; op.has(kGradient) && i < outputs.size(); ++i) {
    const int source = op.outputs[i].source;
    for (size_t member = 0; source >= 0 && member < outputs[i].size(); ++member) {
      Tensor& gradient = outputs[i][member];
      const DType own = member < given[source].size() ? given[source][member].dtype() : dtype;
      if (gradient && is_floating(own) && gradient.dtype() != own) {
        gradient = primitives.cast(gradient, own);
      }
    }
  }
  return outputs;
}

}  // namespace opwright::detail
