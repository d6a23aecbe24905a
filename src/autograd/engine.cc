// Runs backward passes, with no recursion.
#include "autograd/hidden_inputs.h"
#include "autograd/hooks.h"
#include "autograd/layouts.h"
#include "autograd/leaf.h"
#include "autograd/notes.h"
#include "autograd/plan.h"
#include "autograd/read_watch.h"
#include "autograd/wide_sums.h"
#include "call/primitives.h"
#include "core/proxy.h"
#include "core/tensor_memory.h"
#include "opwright/autograd.h"

namespace opwright {
namespace detail {
namespace {

// Work is counted in elements of gradients, so that a check follows each large node, but only
// one in sixteen small ones.
constexpr int64_t kWorkBetweenInterruptChecks = 16384;
constexpr int64_t kWorkOfANode = 1024;

// Only for its checks on the tensors that a pass starts from.
constexpr TensorSpec kRootSpec[] = {{"the output", kList | kDifferentiable}};

std::string why_no_gradient(const Op& op) {
  if (op.backward_fault) return join("its backward entry was left out: ", op.backward_fault);
  if (op.backward) return join(op.backward, " does not give one");
  if (op.rule_fault) return join("its composite rule was left out: ", op.rule_fault);
  return op.has(kGradient) ? "it has no backward entry and no composite rule"
                           : "it has no backward entry";
}

// The same error, with the forward call that `node` stands for.
NonFiniteError in_backward_of(const Node& node, const NonFiniteError& error) {
  const bool known = node.notes && !node.notes->origin.empty();
  return NonFiniteError(error.what(), "\nin the backward of ", node.op->name,
                        known ? ", called at " + node.notes->origin
                              : "; run forward under check_nan_inf too, to be told its line");
}

void release_saved(Node& node) {
  const auto release = [&](const SavedTensor& saved) {
    node.released |= saved.tensor && impl(saved.tensor).storage;
  };
  for (const Node::Input& input : node.inputs) release(input.saved);
  for (const Node::Output& output : node.outputs) release(output.saved);
  if (!node.released) return;
  for (Node::Input& input : node.inputs) input.saved = {};
  for (Node::Output& output : node.outputs) output.saved = {};
}

void expect_same_leaf(const Plan& plan, size_t input, const Node& leaf) {
  for (const Ref<Node>& old : static_cast<const LeafNode&>(leaf).predecessors()) {
    if (plan.find(old.get()) == Plan::kNone) continue;
    throw RuntimeError("grad: inputs[", input,
                       "] has been reshaped, transposed or converted in place since forward used "
                       "it; do that after grad, or run forward again");
  }
}

class Pass {
 public:
  Pass(const char* name, const TensorList& outputs, const TensorList& seeds, bool create_graph)
      : name_(name), mode_(kNoGrad, !create_graph) {
    if (!seeds.empty() && seeds.size() != outputs.size()) {
      throw ValueError(name, ": there are ", outputs.size(), " outputs, but ", seeds.size(),
                       " grad_outputs");
    }
    for (const Tensor& output : outputs) {
      if (!output.requires_grad()) {
        throw RuntimeError(name,
                           ": the output does not require a gradient: it was computed under "
                           "no_grad, or from no tensor with requires_grad");
      }
      roots_.push_back(impl(output).edge);
      plan_.add(roots_.back().node.get());
    }
    check_roots(outputs);
    if (!create_graph && (thread_state().mode & kWatchingReads)) {
      for (const Tensor& output : outputs) report_read(output, Use::unrecorded);
      for (const Tensor& seed : seeds) {
        if (seed) report_read(seed, Use::unrecorded);
      }
      // `mode_` turns it on again.
      thread_state().mode &= ~kWatchingReads;
    }
    gradients_.resize(plan_.slot_count());
    slots_.resize(plan_.slot_count());
    for (size_t i = 0; i < outputs.size(); ++i) {
      Tensor seed = seed_for(outputs[i], seeds.empty() ? Tensor() : seeds[i]);
      deliver(name, "the output", plan_.find(roots_[i].node.get()), roots_[i].slot, seed);
    }
  }

  // Asks for the gradient at this edge. Returns its slot, or kNone if the pass never gets there.
  uint32_t keep(const Edge& edge) {
    const uint32_t task = plan_.find(edge.node.get());
    if (task == Plan::kNone) return Plan::kNone;
    const uint32_t slot = plan_.task(task).first_slot + edge.slot;
    slots_[slot].kept = true;
    return slot;
  }

  // `inputs` are those of grad(), and null for backward().
  void run(bool retain_graph, const TensorList* inputs) {
    // A node runs only if something that was asked for lies behind it.
    std::vector<char> runs(plan_.order().size());
    for (const uint32_t index : plan_.order()) {
      const Plan::Task& task = plan_.task(index);
      for (size_t i = 0; i < task.node->inputs.size(); ++i) runs[index] |= is_wanted(task, i);
      for (size_t i = 0; i < task.node->outputs.size(); ++i) {
        slots_[task.first_slot + i].passes_on = runs[index];
      }
    }
    for (size_t left = plan_.order().size(); left-- > 0;) {
      const uint32_t index = plan_.order()[left];
      const Plan::Task& task = plan_.task(index);
      for (uint32_t i = 0; !wide_sums_.empty() && i < task.node->outputs.size(); ++i) {
        wide_sums_.finish(task.first_slot + i, &gradients_[task.first_slot + i]);
      }
      const NodeNotes* notes = task.node->notes;
      if (notes) run_hooks_of(task);
      try {
        if (notes && !notes->hidden.empty()) {
          run_with_hidden_inputs(task, runs[index], inputs);
        } else if (runs[index]) {
          run_node(task);
        }
      } catch (const NonFiniteError& error) {
        throw in_backward_of(*task.node, error);
      }
      if (!runs[index]) continue;
      check_interrupt_if_due();
      if (retain_graph) continue;
      release_saved(*task.node);
      if (notes && notes->release) notes->release(*task.node);
    }
  }

  // Zeros where the graph leads but only zero gradients do.
  Tensor take(uint32_t slot, const Node& node, uint32_t output) {
    if (gradients_[slot]) return std::move(gradients_[slot]);
    return zero_gradient(node.outputs[output].meta, node.place);
  }

  const Plan& plan() const { return plan_; }

 private:
  struct Slot {
    bool kept = false;
    bool passes_on = false;
    uint8_t additions = 0;  // in the present run
  };

  void check_interrupt_if_due() {
    work_left_ -= kWorkOfANode;
    if (work_left_ > 0) return;
    work_left_ = kWorkBetweenInterruptChecks;
    if (thread_state().holds_host_lock) host.check_interrupt();
  }

  void check_roots(const TensorList& outputs) const {
    const ModeGuard recording_on(kNoGrad, false);
    const Op root{"opwright", name_, 0, kRootSpec};
    const Recording checks(root, {outputs});
  }

  Tensor seed_for(const Tensor& output, const Tensor& given) const {
    if (!given) {
      if (output.numel() != 1) {
        throw RuntimeError(name_, ": the output has shape ", output.shape(),
                           ", so its gradient must be given; only a scalar's can be left out");
      }
      return filled(output.meta(), output.place(), 1);
    }
    const std::string argument = join(name_, ": the output's gradient");
    expect_shape(argument.c_str(), given.meta(), output.shape());
    expect_floating(argument.c_str(), given.meta());
    if (given.place() != output.place()) {
      throw ValueError(argument, " must be on ", output.place(), ", but is on ", given.place());
    }
    return given;
  }

  bool is_wanted(const Plan::Task& task, size_t input) const {
    const uint32_t child = plan_.child(task, input);
    if (child == Plan::kNone) return false;
    const Slot& slot = slots_[plan_.task(child).first_slot + task.node->inputs[input].edge.slot];
    return slot.kept || slot.passes_on;
  }

  void deliver(const char* from, const char* of, uint32_t child, uint32_t output,
               Tensor& gradient) {
    const Plan::Task& task = plan_.task(child);
    const MetaTensor& meta = task.node->outputs[output].meta;
    if (gradient.shape() != meta.shape()) {
      throw RuntimeError(from, ": the gradient of ", of, " has shape ", gradient.shape(),
                         ", but must have ", meta.shape());
    }
    if (gradient.place() != task.node->place)
      gradient = primitives.copy_to(gradient, task.node->place, true);
    if (gradient.pattern() || meta.pattern()) {
      gradient = in_layout_of(meta, task.node->place, !task.node->op, std::move(gradient));
    }
    if (gradient.dtype() != meta.dtype()) gradient = primitives.cast(gradient, meta.dtype());
    work_left_ -= std::min(gradient.numel(), kWorkBetweenInterruptChecks);
    Tensor& total = gradients_[task.first_slot + output];
    if (!total || !is_sole_owner(total)) std::swap(total, gradient);
    if (!gradient) return;
    uint8_t& additions = slots_[task.first_slot + output].additions;
    if (WideSums::is_full(meta.dtype(), ++additions)) {
      wide_sums_.add(task.first_slot + output, total);
      total = std::move(gradient);
      additions = 0;
    } else {
      total = add_gradients(std::move(total), gradient);
    }
  }

  // Marks the gradients to compute, and refuses those that the op cannot give. False if none.
  bool choose_results(const Plan::Task& task, const NodeCall& call, NodeCall::Result* results) {
    const Node& node = *task.node;
    const Op& op = *node.op;
    bool any = false;
    for (size_t i = 0; i < op.inputs.size(); ++i) {
      for (size_t slot = node.input_slot(i); slot < node.input_slot(i + 1); ++slot) {
        if (!is_wanted(task, slot) || op.inputs[i].has(kZeroGrad)) continue;
        if (!op.inputs[i].has(kDifferentiable)) {
          throw RuntimeError(op.name, ": no gradient for ", op.inputs[i].name, ", as ",
                             why_no_gradient(op));
        }
        any = results[slot].wanted = true;
      }
    }
    for (size_t i = 0; any && i < op.outputs.size(); ++i) {
      if (op.outputs[i].has(kGradientTaken | kGradientRule) || !call.reached_output(i)) continue;
      throw RuntimeError(op.name, ": a gradient reached the output ", op.outputs[i].name,
                         ", which ", op.backward,
                         " does not take; give it an `output_grads` rule, or detach()");
    }
    return any;
  }

  // Every node that sends gradients to this one has run, so they are whole.
  [[gnu::noinline]] void run_hooks_of(const Plan::Task& task) {
    for (uint32_t i = 0; i < task.node->outputs.size(); ++i) {
      Tensor& gradient = gradients_[task.first_slot + i];
      if (gradient || slots_[task.first_slot + i].kept) run_hooks(*task.node, i, gradient);
    }
  }

  [[gnu::noinline]] void run_with_hidden_inputs(const Plan::Task& task, bool runs,
                                                const TensorList* inputs) {
    if (inputs) expect_none_hidden(*task.node, *inputs);
    // No gradient is sent to a node that does not run, even where one is due.
    const bool is_due = !inputs && (!runs || is_reached(task));
    const OwedGradients owed(*task.node);
    if (runs) run_node(task);
    if (is_due) owed.expect_paid();
  }

  bool is_reached(const Plan::Task& task) const {
    for (size_t i = 0; i < task.node->outputs.size(); ++i) {
      if (gradients_[task.first_slot + i]) return true;
    }
    return false;
  }

  void run_node(const Plan::Task& task) {
    if (!is_reached(task)) return;
    Node& node = *task.node;
    Tensor* incoming = &gradients_[task.first_slot];
    SmallVector<NodeCall::Result, 4> results(node.inputs.size());
    NodeCall call(node, incoming, results.data());
    if (choose_results(task, call, results.data())) {
      const RunningNode running(*node.op);
      node.apply(call);
    }
    for (size_t i = 0; i < node.outputs.size(); ++i) {
      if (!slots_[task.first_slot + i].kept) incoming[i] = Tensor();
    }
    const Op& op = *node.op;
    for (size_t i = 0; i < op.inputs.size(); ++i) {
      for (size_t slot = node.input_slot(i); slot < node.input_slot(i + 1); ++slot) {
        if (!results[slot].wanted) continue;
        const auto send = [&](Tensor gradient) {
          if (!gradient) return;
          deliver(op.name, op.inputs[i].name, plan_.child(task, slot), node.inputs[slot].edge.slot,
                  gradient);
        };
        if (!call.addends().empty()) {
          send(call.addends()[slot]);
        } else if (!results[slot].gradient) {
          throw RuntimeError(op.backward, ": gave no gradient for ", op.inputs[i].name);
        }
        send(std::move(results[slot].gradient));
      }
    }
  }

  const char* name_;
  ModeGuard mode_;
  // Forward's casts were recorded, so each gradient runs in the dtype that its forward ran in.
  ModeGuard no_autocast_{kAutocast, false};
  SmallVector<Edge, 2> roots_;  // keeps the graph alive
  Plan plan_;
  TensorList gradients_;
  std::vector<Slot> slots_;
  WideSums wide_sums_;
  int64_t work_left_ = kWorkBetweenInterruptChecks;
};

}  // namespace
}  // namespace detail

void Tensor::backward(const Tensor& grad, bool retain_graph) const {
  using namespace detail;
  if (thread_state().mode & kTracing) {
    throw NotImplementedError(
        "backward: a program cannot fill .grad; return opwright.grad(...) instead");
  }
  Pass pass("backward", {*this}, grad ? TensorList{grad} : TensorList{}, false);
  SmallVector<std::pair<LeafNode*, uint32_t>, 8> leaves;
  struct Retained {
    Ref<Node> retainer;
    Edge edge;
    uint32_t slot;
  };
  std::vector<Retained> retained;
  for (const uint32_t index : pass.plan().order()) {
    Node* node = pass.plan().task(index).node;
    for (uint32_t i = 0; node->notes && i < node->outputs.size(); ++i) {
      const Edge edge{Ref<Node>::share(node), i};
      if (Ref<Node> retainer = retainer_of(*node, i)) {
        retained.push_back({std::move(retainer), edge, pass.keep(edge)});
      }
    }
    if (node->op) continue;
    static_cast<LeafNode*>(node)->expect_to_fit();
    leaves.push_back({static_cast<LeafNode*>(node), pass.keep({Ref<Node>::share(node), 0})});
  }
  pass.run(retain_graph, nullptr);
  // Only now, so that a pass that fails changes no leaf.
  SmallVector<Tensor, 8> gradients;
  for (const auto& [leaf, slot] : leaves) {
    Tensor gradient = pass.take(slot, *leaf, 0);
    const Node::Output& form = leaf->outputs[0];
    if (form.saved.tensor || impl(gradient).proxy) {
      gradient = conformed(gradient,
                           form.saved.tensor ? form.saved.tensor : hollow(form.meta, leaf->place));
    }
    gradients.push_back(std::move(gradient));
  }
  for (size_t i = 0; i < leaves.size(); ++i) leaves[i].first->accumulate(std::move(gradients[i]));
  for (const auto& [retainer, edge, slot] : retained) {
    Tensor gradient = pass.take(slot, *edge.node, edge.slot);
    if (!retainer->outputs.empty()) {
      gradient = conformed(std::move(gradient), retainer->outputs[0].saved.tensor);
    }
    static_cast<LeafNode&>(*retainer).accumulate(std::move(gradient));
  }
  OwedGradients::pay(pass.plan());
}

TensorList grad(const TensorList& outputs, const TensorList& inputs, const TensorList& grad_outputs,
                const GradOptions& options) {
  using namespace detail;
  Pass pass("grad", outputs, grad_outputs, options.create_graph);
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
