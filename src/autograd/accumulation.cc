#include "autograd/accumulation.h"

#include "autograd/hooks.h"
#include "core/extents.h"
#include "core/proxy.h"
#include "core/tensor_memory.h"

namespace opwright::detail {
namespace {

Tensor take_gradient(BackwardPass& pass, const Receiver& receiver) {
  const Plan::Task& task = pass.plan().task(receiver.task);
  Tensor gradient = pass.take(task.first_slot + receiver.output, *task.node, receiver.output);
  const LeafNode& holder = receiver.holder(pass);
  if (holder.outputs.empty()) return gradient;
  const Node::Output& form = holder.outputs[0];
  if (!form.saved.tensor && !impl(gradient).proxy) return gradient;
  return conformed(std::move(gradient),
                   form.saved.tensor ? form.saved.tensor : hollow(form.meta, holder.place));
}

// As when a grad was given as the output's gradient, and has come back unchanged.
bool may_be_a_grad(const Tensor& gradient) {
  const Storage* storage = impl(gradient).storage.get();
  return storage && (storage->holds_grad || storage->sharing);
}

}  // namespace

void expect_to_fill_grads() {
  if (thread_state().mode & kTracing) {
    throw NotImplementedError(
        "backward: a program cannot fill .grad; return opwright.grad(...) instead");
  }
  if (thread_state().mode & kCheckpointing) {
    throw NotImplementedError(
        "backward: a checkpoint's function runs twice, and so cannot fill .grad; use "
        "opwright.grad there");
  }
}

Receivers find_receivers(BackwardPass& pass) {
  Receivers receivers;
  for (const uint32_t index : pass.plan().order()) {
    Node* node = pass.plan().task(index).node;
    for (uint32_t i = 0; node->notes && i < node->outputs.size(); ++i) {
      if (Ref<Node> retainer = retainer_of(*node, i)) {
        static_cast<LeafNode&>(*retainer).expect_grad_like(node->outputs[i].meta);
        pass.keep({Ref<Node>::share(node), i});
        receivers.push_back({index, i, std::move(retainer)});
      }
    }
    if (node->op) continue;
    static_cast<LeafNode*>(node)->expect_to_fit();
    pass.keep({Ref<Node>::share(node), 0});
    receivers.push_back({index, 0, {}});
  }
  return receivers;
}

void accumulate_all(BackwardPass& pass, Span<Receiver> receivers) {
  SmallVector<Tensor, 8> gradients;
  for (const Receiver& receiver : receivers) {
    Tensor gradient = take_gradient(pass, receiver);
    if (may_be_a_grad(gradient)) gradient = primitives.copy(gradient);
    if (thread_state().mode & kCheckFinite) {
      if (const Tensor total = receiver.holder(pass).current_grad()) add_gradients(total, gradient);
    }
    gradients.push_back(std::move(gradient));
  }
  const ModeGuard checked_already(kCheckFinite, false);
  for (size_t i = 0; i < receivers.size(); ++i) {
    receivers[i].holder(pass).accumulate(std::move(gradients[i]));
  }
}

}  // namespace opwright::detail
