// The autograd graph as plain Python values, for opwright.to_dot.
#include <set>

#include "autograd/hooks.h"
#include "autograd/plan.h"
#include "python/module.h"
#include "python/values.h"

namespace opwright::python {
namespace {

using namespace detail;

std::string slot_name(const TensorSpec& spec, size_t member) {
  return spec.has(kList) ? join(spec.name, "[", member, "]") : spec.name;
}

nb::dict describe_output(const Node& node, size_t slot, const std::string& name) {
  const MetaTensor& meta = node.outputs[slot].meta;
  nb::dict output;
  output["name"] = name.c_str();
  output["shape"] = to_tuple(meta.shape());
  output["dtype"] = meta ? to_python(meta.dtype()) : nb::none();
  output["hooks"] = hooks_of(node, slot).size();
  output["retained"] = static_cast<bool>(retainer_of(node, slot));
  return output;
}

nb::dict describe_node(const Plan& plan, uint32_t index) {
  const Plan::Task& task = plan.task(index);
  const Node& node = *task.node;
  nb::list inputs, outputs;
  if (!node.op) outputs.append(describe_output(node, 0, ""));
  for (size_t i = 0; node.op && i < node.op->outputs.size(); ++i) {
    const size_t first = node.output_slot(i);
    for (size_t slot = first; slot < node.output_slot(i + 1) && slot < node.outputs.size();
         ++slot) {
      outputs.append(describe_output(node, slot, slot_name(node.op->outputs[i], slot - first)));
    }
  }
  for (size_t i = 0; node.op && i < node.op->inputs.size(); ++i) {
    const size_t first = node.input_slot(i);
    for (size_t slot = first; slot < node.input_slot(i + 1); ++slot) {
      if (plan.child(task, slot) == Plan::kNone) continue;
      inputs.append(nb::make_tuple(slot_name(node.op->inputs[i], slot - first).c_str(),
                                   plan.child(task, slot), node.inputs[slot].edge.slot));
    }
  }
  nb::dict result;
  result["id"] = index;
  result["op"] = node.op ? nb::object(nb::str(node.op->name)) : nb::none();
  result["library"] = node.op ? node.op->library : "";
  result["place"] = node.place.name();
  result["inputs"] = inputs;
  result["outputs"] = outputs;
  return result;
}

// The nodes behind `tensors`, each after its inputs, and the node and slot of each tensor.
nb::tuple describe_graph(nb::handle tensors) {
  std::vector<Edge> roots;
  Plan plan;
  for (const Tensor& tensor : bridge().tensors({"to_dot", "tensor"}, tensors, false)) {
    if (!tensor.requires_grad()) {
      throw ValueError(
          "to_dot: the tensor does not require a gradient, so it has no graph: it was computed "
          "under no_grad, or from no tensor with requires_grad");
    }
    roots.push_back(impl(tensor).edge);
    plan.add(roots.back().node.get());
  }
  nb::list nodes, ends;
  for (const uint32_t index : plan.order()) nodes.append(describe_node(plan, index));
  for (const Edge& root : roots) ends.append(nb::make_tuple(plan.find(root.node.get()), root.slot));
  return nb::make_tuple(nodes, ends);
}

// Whether a gradient that reached one of `tensors` would go on to another of `targets`.
bool leads_to_any(nb::handle tensors, nb::handle targets) {
  Plan behind;
  for (const Tensor& tensor : bridge().tensors({"leads_to_any", "tensors"}, tensors, false)) {
    if (tensor.requires_grad()) behind.add(impl(tensor).edge.node.get());
  }
  std::set<std::pair<const Node*, uint32_t>> sought;
  for (const Tensor& target : bridge().tensors({"leads_to_any", "targets"}, targets, false)) {
    if (target.requires_grad())
      sought.emplace(impl(target).edge.node.get(), impl(target).edge.slot);
  }
  for (const uint32_t index : behind.order()) {
    for (const Node::Input& input : behind.task(index).node->inputs) {
      if (sought.count({input.edge.node.get(), input.edge.slot})) return true;
    }
  }
  return false;
}

}  // namespace

void bind_graph(nb::module_& module) {
  module.def("describe_graph", describe_graph);
  module.def("leads_to_any", leads_to_any);
}

}  // namespace opwright::python
