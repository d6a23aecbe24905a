// backward() and grad().
#include "autograd/accumulation.h"
#include "autograd/backward_pass.h"
#include "autograd/hidden_inputs.h"
#include "call/primitives.h"
#include "core/proxy.h"
#include "core/tensor_memory.h"
#include "opwright/autograd.h"

namespace opwright {
namespace detail {
namespace {

void expect_same_leaf(const Plan& plan, size_t input, const Node& leaf) {
  for (const Ref<Node>& old : static_cast<const LeafNode&>(leaf).predecessors()) {
    if (plan.find(old.get()) == Plan::kNone) continue;
    throw RuntimeError("grad: inputs[", input,
                       "] has been reshaped, transposed or converted in place since forward used "
                       "it; do that after grad, or run forward again");
  }
}

}  // namespace
}  // namespace detail

void Tensor::backward(const Tensor& grad, bool retain_graph) const {
  using namespace detail;
  expect_to_fill_grads();
  const PassModes modes(false);
  BackwardPass pass("backward", {*this}, grad ? TensorList{grad} : TensorList{}, false);
  const Receivers receivers = find_receivers(pass);
  pass.run(retain_graph, nullptr);
  // Only now, so that a pass that fails changes no grad.
  accumulate_all(pass, {receivers.data(), receivers.size()});
  OwedGradients::pay(pass.plan());
}

TensorList grad(const TensorList& outputs, const TensorList& inputs, const TensorList& grad_outputs,
                const GradOptions& options) {
  using namespace detail;
  const PassModes modes(options.create_graph);
  BackwardPass pass("grad", outputs, grad_outputs, options.create_graph);
  std::vector<Edge> edges;
  std::vector<uint32_t> slots;
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (!inputs[i].requires_grad()) {
      throw RuntimeError("grad: inputs[", i, "] does not require a gradient");
    }
    edges.push_back(impl(inputs[i]).edge);
    slots.push_back(pass.keep(edges[i]));
    if (inputs[i].is_leaf()) expect_same_leaf(pass.plan(), i, *edges[i].node);
    if (slots[i] == Plan::kNone && !options.allow_unused) {
      for (const uint32_t index : pass.plan().order()) {
        expect_none_hidden(*pass.plan().task(index).node, inputs);
      }
      throw RuntimeError("grad: the outputs do not depend on inputs[", i,
                         "]; pass allow_unused=True to get None for it");
    }
  }
  pass.run(options.retain_graph.value_or(options.create_graph), &inputs);

  TensorList results(inputs.size());
  std::vector<uint32_t> first_asked(pass.plan().slot_count(), Plan::kNone);
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (slots[i] == Plan::kNone) continue;
    uint32_t& first = first_asked[slots[i]];
    Tensor result =
        first == Plan::kNone ? pass.take(slots[i], *edges[i].node, edges[i].slot) : results[first];
    first = i;
    if (impl(result).proxy || impl(inputs[i]).proxy) result = conformed(result, inputs[i]);
    // Gradients may share a buffer inside the pass, but the caller may write to each.
    const TensorImpl& self = impl(result);
    const bool shared = !self.unique() || (self.is_view && !is_sole_owner(result)) ||
                        (!self.requires_grad && self.storage && !self.storage->unique());
    results[i] = shared ? primitives.copy(result) : std::move(result);
  }
  return results;
}

}  // namespace opwright
