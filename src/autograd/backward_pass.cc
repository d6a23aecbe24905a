#include "autograd/backward_pass.h"

#include <algorithm>

#include "autograd/hidden_inputs.h"
#include "autograd/hooks.h"
#include "autograd/layouts.h"
#include "autograd/read_watch.h"
#include "autograd/saved.h"
#include "call/totals.h"
#include "core/proxy.h"

namespace opwright::detail {
namespace {

// Work is counted in elements of gradients, so that a check follows each large node, but only
// one in sixteen small ones.
constexpr int64_t kWorkBetweenInterruptChecks = 16384;
constexpr int64_t kWorkOfANode = 1024;
// A smaller gradient is quicker to make and then add.
constexpr int64_t kLeastOffered = 1024;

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

}  // namespace

BackwardPass::BackwardPass(const char* name, const TensorList& outputs, const TensorList& seeds,
                           bool create_graph)
    : name_(name), work_left_(kWorkBetweenInterruptChecks) {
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
    // PassModes turns it on again.
    thread_state().mode &= ~kWatchingReads;
  }
  gradients_.resize(plan_.slot_count());
  slots_.resize(plan_.slot_count());
  for (size_t i = 0; i < outputs.size(); ++i) {
    Tensor seed = seed_for(outputs[i], seeds.empty() ? Tensor() : seeds[i]);
    deliver(name, "the output", plan_.find(roots_[i].node.get()), roots_[i].slot, seed);
  }
}

uint32_t BackwardPass::keep(const Edge& edge) {
  const uint32_t task = plan_.find(edge.node.get());
  if (task == Plan::kNone) return Plan::kNone;
  const uint32_t slot = plan_.task(task).first_slot + edge.slot;
  slots_[slot].kept = true;
  return slot;
}

void BackwardPass::choose_nodes() {
  runs_.resize(plan_.order().size());
  for (const uint32_t index : plan_.order()) {
    const Plan::Task& task = plan_.task(index);
    for (size_t i = 0; i < task.node->inputs.size(); ++i) runs_[index] |= is_wanted(task, i);
    for (size_t i = 0; i < task.node->outputs.size(); ++i) {
      slots_[task.first_slot + i].passes_on = runs_[index];
    }
  }
}

void BackwardPass::run(bool retain_graph, const TensorList* inputs) {
  choose_nodes();
  for (size_t left = plan_.order().size(); left-- > 0;) {
    const uint32_t index = plan_.order()[left];
    complete_gradients(plan_.task(index));
    visit(index, retain_graph, inputs);
  }
}

void BackwardPass::complete_gradients(const Plan::Task& task) {
  for (uint32_t i = 0; !wide_sums_.empty() && i < task.node->outputs.size(); ++i) {
    wide_sums_.finish(task.first_slot + i, &gradients_[task.first_slot + i]);
  }
  for (uint32_t i = 0; task.node->notes && i < task.node->outputs.size(); ++i) {
    Tensor& gradient = gradients_[task.first_slot + i];
    if (gradient || slots_[task.first_slot + i].kept) run_hooks(*task.node, i, gradient);
  }
}

void BackwardPass::visit(uint32_t index, bool retain_graph, const TensorList* inputs) {
  const Plan::Task& task = plan_.task(index);
  if (task.node->notes && !task.node->notes->hidden.empty()) {
    run_with_hidden_inputs(task, runs_[index], inputs);
  } else if (runs_[index]) {
    run_whole(task);
  }
  if (!runs_[index]) return;
  check_interrupt_if_due();
  if (!retain_graph) release_saved(*task.node);
}

Tensor BackwardPass::take(uint32_t slot, const Node& node, uint32_t output) {
  if (gradients_[slot]) return std::move(gradients_[slot]);
  return zero_gradient(node.outputs[output].meta, node.place);
}

void BackwardPass::check_interrupt_if_due() {
  work_left_ -= kWorkOfANode;
  if (work_left_ > 0) return;
  work_left_ = kWorkBetweenInterruptChecks;
  if (thread_state().holds_host_lock) host.check_interrupt();
}

void BackwardPass::check_roots(const TensorList& outputs) const {
  const ModeGuard recording_on(kNoGrad, false);
  const Op root{"opwright", name_, 0, kRootSpec};
  const Recording checks(root, {outputs});
}

Tensor BackwardPass::seed_for(const Tensor& output, const Tensor& given) const {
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

bool BackwardPass::is_wanted(const Plan::Task& task, size_t input) const {
  if (plan_.child(task, input) == Plan::kNone) return false;
  const Slot& slot = slots_[slot_behind(task, input)];
  return slot.kept || slot.passes_on;
}

void BackwardPass::deliver(const char* from, const char* of, uint32_t child, uint32_t output,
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
  has_large_sums_ |= gradient.numel() >= kLeastOffered;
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

bool BackwardPass::choose_results(const Plan::Task& task, const NodeCall& call, const bool* skipped,
                                  NodeCall::Result* results) {
  const Node& node = *task.node;
  const Op& op = *node.op;
  bool any = false;
  for (size_t i = 0; i < op.inputs.size(); ++i) {
    for (size_t slot = node.input_slot(i); slot < node.input_slot(i + 1); ++slot) {
      if (!is_wanted(task, slot) || op.inputs[i].has(kZeroGrad)) continue;
      if (skipped && skipped[slot]) continue;
      if (!op.inputs[i].has(kDifferentiable)) {
        throw RuntimeError(op.name, ": no gradient for ", op.inputs[i].name, ", as ",
                           why_no_gradient(op));
      }
      any = results[slot].wanted = true;
    }
  }
  for (size_t i = 0; any && i < op.outputs.size(); ++i) {
    if (op.outputs[i].has(kGradientTaken | kGradientRule) || !call.reached_output(i)) continue;
    throw RuntimeError(op.name, ": a gradient reached the output ", op.outputs[i].name, ", which ",
                       op.backward, " does not take; give it an `output_grads` rule, or detach()");
  }
  return any;
}

void BackwardPass::run_with_hidden_inputs(const Plan::Task& task, bool runs,
                                          const TensorList* inputs) {
  if (inputs) expect_none_hidden(*task.node, *inputs);
  // No gradient is sent to a node that does not run, even where one is due.
  const bool is_due = !inputs && (!runs || is_reached(task));
  const OwedGradients owed(*task.node);
  if (runs) run_whole(task);
  if (is_due) owed.expect_paid();
}

bool BackwardPass::is_reached(const Plan::Task& task) const {
  for (size_t i = 0; i < task.node->outputs.size(); ++i) {
    if (gradients_[task.first_slot + i]) return true;
  }
  return false;
}

void BackwardPass::run_whole(const Plan::Task& task) {
  if (!is_reached(task)) return;
  Node& node = *task.node;
  if (node.notes && node.notes->checkpoint.node) {
    return run_node(task, {recomputed_.saved_of(node).data()});
  }
  run_node(task, {});
}

// The gradient of a view only moves elements, and may reach few of them. So it goes straight to a
// wide sum, as a new run would cost a pass over all of them.
void BackwardPass::offer_sums(const Plan::Task& task, const Part& part,
                              const NodeCall::Result* results, std::optional<Totals>& totals) {
  const Node& node = *task.node;
  const Op& op = *node.op;
  SmallVector<uint32_t, 4> offered;
  for (size_t i = 0; i < op.inputs.size(); ++i) {
    for (size_t input = node.input_slot(i); input < node.input_slot(i + 1); ++input) {
      if (!results[input].wanted) continue;
      const uint32_t slot = slot_behind(task, input);
      const bool is_given = part.totals && part.totals[input];
      const Tensor& sum = is_given ? part.totals[input] : gradients_[slot];
      if (!sum || sum.numel() < kLeastOffered || op.has(kIndivisible)) continue;
      if (std::count(offered.begin(), offered.end(), slot)) continue;
      const Tensor* wide = !is_given && op.outputs[0].has(kView) ? wide_sums_.find(slot) : nullptr;
      const Tensor& total = wide ? *wide : sum;
      if (!is_given && !is_sole_owner(total)) continue;
      if (!is_given && !wide && WideSums::is_full(sum.dtype(), slots_[slot].additions + 1))
        continue;
      if (!totals) totals.emplace(op.library, op.backward, Adding::kQuickly);
      totals->offer({i, input - node.input_slot(i), total, wide != nullptr});
      offered.push_back(slot);
    }
  }
}

void BackwardPass::count_addition(uint32_t slot) {
  uint8_t& additions = slots_[slot].additions;
  if (gradients_[slot] && !WideSums::is_full(gradients_[slot].dtype(), additions)) ++additions;
}

void BackwardPass::run_node(const Plan::Task& task, const Part& part) {
  Node& node = *task.node;
  const Op& op = *node.op;
  Tensor* incoming = &gradients_[task.first_slot];
  SmallVector<NodeCall::Result, 4> results(node.inputs.size());
  NodeCall call(node, part.saved, part.incoming ? part.incoming : incoming, results.data());
  std::optional<Totals> totals;
  try {
    if (choose_results(task, call, part.skipped, results.data())) {
      if ((has_large_sums_ || part.totals) &&
          (thread_state().mode & (kNoGrad | kTracing)) == kNoGrad)
        offer_sums(task, part, results.data(), totals);
      const RunningNode running(op);
      node.apply(call);
    }
    for (size_t i = 0; i < node.outputs.size(); ++i) {
      if (!slots_[task.first_slot + i].kept) incoming[i] = Tensor();
    }
    for (size_t i = 0; i < op.inputs.size(); ++i) {
      for (size_t slot = node.input_slot(i); slot < node.input_slot(i + 1); ++slot) {
        if (!results[slot].wanted) continue;
        const auto send = [&](Tensor gradient) {
          if (!gradient) return;
          deliver(op.name, op.inputs[i].name, plan_.child(task, slot), node.inputs[slot].edge.slot,
                  gradient);
        };
        const bool has_addends = !call.addends().empty();
        if (!has_addends && !results[slot].gradient) {
          throw RuntimeError(op.backward, ": gave no gradient for ", op.inputs[i].name);
        }
        const bool is_added = totals && totals->take_back(i, slot - node.input_slot(i));
        if (is_added) count_addition(slot_behind(task, slot));
        if (has_addends && !is_added) send(call.addends()[slot]);
        if (has_addends || !is_added) send(std::move(results[slot].gradient));
      }
    }
  } catch (const NonFiniteError& error) {
    throw in_backward_of(node, error);
  }
}

}  // namespace opwright::detail
