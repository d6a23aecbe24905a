#include "autograd/divided_pass.h"

#include <algorithm>
#include <deque>

#include "autograd/hidden_inputs.h"
#include "autograd/hooks.h"
#include "autograd/saved.h"
#include "core/extents.h"
#include "cpu/copy.h"

namespace opwright::detail {
namespace {

// Calls visit(spec, saved) for each input and output.
template <typename Visit>
void for_each_spec(const Node& node, SavedTensor* saved, const Visit& visit) {
  const Op& op = *node.op;
  for (size_t i = 0; i < op.inputs.size(); ++i) {
    for (size_t n = node.input_slot(i + 1) - node.input_slot(i); n-- > 0;)
      visit(op.inputs[i], *saved++);
  }
  for (size_t i = 0; i < op.outputs.size(); ++i) {
    for (size_t n = node.output_slot(i + 1) - node.output_slot(i); n-- > 0;)
      visit(op.outputs[i], *saved++);
  }
}

// Whether the gradient of one of these input slots reads the saved tensor.
bool is_read(const Node& node, const TensorSpec& saved, const bool* inputs) {
  for (size_t i = 0; i < node.op->inputs.size(); ++i) {
    const bool any = std::count(inputs + node.input_slot(i), inputs + node.input_slot(i + 1), true);
    if (any && saved.is_saved_for(i)) return true;
  }
  return false;
}

// Any other runs, or raises, in the first part.
bool can_wait(const Node& node) {
  return !node.op->has(kIndivisible) && node.op->backward && !node.released;
}

DType dtype_in_backward(const Tensor& saved) {
  return impl(saved).saved_for == DType::undefined ? saved.dtype() : impl(saved).saved_for;
}

// Adding to a grad would change, or seem to change, what lies in the same buffer.
void copy_out_of_grads(std::vector<SavedTensor>& saved, TensorList& incoming) {
  const auto is_in_the_way = [](const Tensor& tensor) {
    return tensor && impl(tensor).storage && impl(tensor).storage->holds_grad;
  };
  for (SavedTensor& each : saved) {
    if (!is_in_the_way(each.tensor)) continue;
    each = save_elements(primitives.cast(each.tensor, dtype_in_backward(each.tensor)));
  }
  for (Tensor& each : incoming) {
    if (is_in_the_way(each)) each = primitives.copy(each);
  }
}

}  // namespace

// The caller may write to the seed before `finish`.
DividedPass::DividedPass(const Tensor& output, const Tensor& seed)
    : pass_("backward", {output}, seed ? TensorList{kept_from_user(seed)} : TensorList{}, false),
      on_weight_side_(pass_.plan().order().size()),
      postponed_(on_weight_side_.size()),
      awaited_(on_weight_side_.size()),
      has_few_terms_(on_weight_side_.size()),
      handed_(on_weight_side_.size()) {}

std::unique_ptr<DividedPass> DividedPass::start(const Tensor& output, const Tensor& seed,
                                                const TensorList& weights, bool retain_graph) {
  expect_to_fill_grads();
  for (size_t i = 0; i < weights.size(); ++i) {
    if (weights[i].is_leaf()) continue;
    throw ValueError("backward: defer[", i,
                     "] is not a leaf; name the weights that it is made from");
  }
  const PassModes modes(false);
  std::unique_ptr<DividedPass> self(new DividedPass(output, seed));
  self->find_weight_side(weights);
  self->run_first_part(retain_graph);
  return self;
}

void DividedPass::find_weight_side(const TensorList& weights) {
  const Plan& plan = pass_.plan();
  for (const Tensor& weight : weights) {
    const Node* leaf = impl(weight).edge.node.get();
    if (leaf && plan.find(leaf) != Plan::kNone) on_weight_side_[plan.find(leaf)] = true;
  }
  for (const uint32_t index : plan.order()) {
    const Plan::Task& task = plan.task(index);
    bool is_own = task.node->op && can_wait(*task.node);
    for (size_t i = 0; is_own && i < task.node->inputs.size(); ++i) {
      // A constant that is more than a number is taken for data.
      const uint32_t child = plan.child(task, i);
      is_own = child == Plan::kNone ? task.node->inputs[i].saved.tensor.numel() <= 1
                                    : on_weight_side_[child];
    }
    on_weight_side_[index] |= is_own;
  }
}

DividedPass::Inputs DividedPass::inputs_on(const Plan::Task& task, bool weight_side) const {
  Inputs found(task.node->inputs.size());
  for (size_t i = 0; i < found.size(); ++i) {
    const uint32_t child = pass_.plan().child(task, i);
    found[i] = child != Plan::kNone && bool(on_weight_side_[child]) == weight_side;
  }
  return found;
}

void DividedPass::run_first_part(bool retain_graph) {
  const Plan& plan = pass_.plan();
  Receivers now;
  for (Receiver& each : find_receivers(pass_)) {
    on_weight_side_[each.task] ? receivers_[each.task].push_back(each) : now.push_back(each);
  }
  pass_.choose_nodes();
  for (size_t left = plan.order().size(); left-- > 0;) {
    const uint32_t index = plan.order()[left];
    const Plan::Task& task = plan.task(index);
    Node& node = *task.node;
    if (on_weight_side_[index]) {
      for (size_t i = 0; i < node.outputs.size(); ++i)
        watch_gradient(pass_.gradient(task.first_slot + i));
      if (!node.op) continue;
      postpone(index, {pass_.recomputed().saved_of(node)});
    } else {
      pass_.complete_gradients(task);
      if (!try_to_divide(index)) {
        pass_.visit(index, retain_graph, nullptr);
        continue;
      }
    }
    if (!retain_graph) release_saved(node);
  }
  pass_.recomputed() = {};
  accumulate_all(pass_, {now.data(), now.size()});
  OwedGradients::pay(plan);
}

// Two gradients that read the same tensors may share work, as a norm's do. So if the weight's takes
// less memory than they, it is computed with the other, and only added later.
bool DividedPass::try_to_divide(uint32_t index) {
  const Plan::Task& task = pass_.plan().task(index);
  Node& node = *task.node;
  const Inputs now = inputs_on(task, false), later = inputs_on(task, true);
  if (!std::count(later.begin(), later.end(), true) || !can_wait(node) || !pass_.is_reached(task)) {
    return false;
  }
  int64_t kept = 0, given = 0;
  bool has_own_operand = false;
  std::vector<SavedTensor> own;
  for_each_saved(node, [&](const SavedTensor& saved) { own.push_back(saved); });
  for_each_spec(node, own.data(), [&](const TensorSpec& spec, const SavedTensor& saved) {
    if (!saved.tensor || !is_read(node, spec, later.data())) return;
    kept += saved.tensor.numel();
    has_own_operand |= !is_read(node, spec, now.data());
  });
  own.clear();
  Postponed work;
  for (size_t i = 0; i < node.outputs.size(); ++i) {
    kept += work.incoming.emplace_back(pass_.gradient(task.first_slot + i)).numel();
  }
  for (size_t i = 0; i < later.size(); ++i) {
    const Edge& edge = node.inputs[i].edge;
    if (later[i]) given += numel_of(edge.node->outputs[edge.slot].meta.shape());
  }
  if (!has_own_operand && kept >= kLongWork && given < kept) return false;

  work.saved = pass_.recomputed().saved_of(node);
  pass_.run_node(task, {work.saved.data(), nullptr, later.data()});
  pass_.check_interrupt_if_due();
  for (const Tensor& gradient : work.incoming) watch_gradient(gradient);
  postpone(index, std::move(work));
  divided_.push_back(index);
  return true;
}

void DividedPass::postpone(uint32_t index, Postponed work) {
  const Plan::Task& task = pass_.plan().task(index);
  const Node& node = *task.node;
  const Inputs later = inputs_on(task, true);
  for_each_spec(node, work.saved.data(), [&](const TensorSpec& spec, SavedTensor& saved) {
    if (!has_elements(saved)) return;
    const Tensor& tensor = saved.tensor;
    const bool is_needed =
        is_read(node, spec, later.data()) || impl(tensor).proxy || tensor.pattern();
    // It costs no memory to watch what others hold, such as the weight itself.
    if (is_needed || has_other_handles(tensor))
      watched_.push_back({node.op->name, spec.name, saved});
    if (is_needed) return;
    const DType dtype = dtype_in_backward(tensor);
    saved = save_elements(repeated_zero(tensor.meta().with_dtype(dtype), tensor.place()));
  });
  for (size_t i = 0; i < later.size(); ++i) {
    if (later[i]) ++awaited_[pass_.plan().child(task, i)];
  }
  postponed_[index] = std::move(work);
}

// A Function's backward may have kept it.
void DividedPass::watch_gradient(const Tensor& gradient) {
  if (!gradient || is_sole_owner(gradient)) return;
  watched_.push_back({"finish", "a gradient", save_elements(gradient)});
}

void DividedPass::finish() {
  const PassModes modes(false);
  const Plan& plan = pass_.plan();
  for (const Watched& each : std::exchange(watched_, {})) {
    if (has_changed(each.saved)) throw_changed(each.op, each.name, each.saved);
  }
  for (Postponed& work : postponed_) copy_out_of_grads(work.saved, work.incoming);
  std::vector<uint32_t> ready;
  for (const uint32_t index : plan.order()) {
    if (!on_weight_side_[index]) continue;
    const Node& node = *plan.task(index).node;
    if (!node.op) static_cast<const LeafNode&>(node).expect_to_fit();
    // Adding a run's terms one by one would round each, which 16 bits cannot afford.
    const uint32_t terms = awaited_[index] + pass_.is_reached(plan.task(index));
    has_few_terms_[index] = !WideSums::is_full(node.outputs[0].meta.dtype(), terms);
    if (awaited_[index] == 0) ready.push_back(index);
  }
  // The weights' side goes first whenever it can, as that frees its gradients.
  for (auto next = divided_.begin(); !ready.empty() || next != divided_.end();) {
    const uint32_t index = ready.empty() ? *next++ : ready.back();
    const Plan::Task& task = plan.task(index);
    if (on_weight_side_[index]) {
      ready.pop_back();
      if (pass_.is_reached(task) || !handed_[index]) {
        pass_.complete_gradients(task);
        if (task.node->op && pass_.is_reached(task)) run_postponed(index);
        hand_over(index);
      }
    } else {
      run_postponed(index);
    }
    postponed_[index] = {};
    for (size_t i = 0; i < task.node->inputs.size(); ++i) {
      const uint32_t child = plan.child(task, i);
      if (child == Plan::kNone || !on_weight_side_[child]) continue;
      if (adds_at_once(child) && pass_.is_reached(plan.task(child))) {
        pass_.complete_gradients(plan.task(child));
        hand_over(child);
      }
      if (--awaited_[child] == 0) ready.push_back(child);
    }
    pass_.check_interrupt_if_due();
  }
}

void DividedPass::run_postponed(uint32_t index) {
  const Plan::Task& task = pass_.plan().task(index);
  const Postponed& work = postponed_[index];
  TensorList totals(task.node->inputs.size());
  std::deque<GradLock> locks;
  for (size_t i = 0; i < totals.size(); ++i) {
    const uint32_t child = pass_.plan().child(task, i);
    if (child == Plan::kNone || !on_weight_side_[child] || !adds_at_once(child)) continue;
    auto& leaf = static_cast<LeafNode&>(*pass_.plan().task(child).node);
    if (!locks.emplace_back(leaf, false)) continue;
    const Tensor grad = leaf.writable_grad();
    const auto is_near = [&](const Tensor& other) { return other && overlap(other, grad); };
    if (!grad || !impl(grad).has_dense_data()) continue;
    if (std::none_of(totals.begin(), totals.end(), is_near)) totals[i] = grad;
  }
  pass_.run_node(task, {work.saved.data(), work.incoming.empty() ? nullptr : work.incoming.data(),
                        inputs_on(task, false).data(), totals.data()});
  for (size_t i = 0; i < totals.size(); ++i) {
    // With a grad already, it needs no zeros.
    if (totals[i]) handed_[pass_.plan().child(task, i)] = true;
  }
}

// A hook is owed the whole gradient, a sharded one is summed over the ranks once, and a long sum
// needs a wider dtype.
bool DividedPass::adds_at_once(uint32_t index) const {
  const Plan::Task& task = pass_.plan().task(index);
  const Node& node = *task.node;
  const Tensor& so_far = pass_.gradient(task.first_slot);
  return !node.op && !node.outputs[0].saved.tensor && !(so_far && impl(so_far).proxy) &&
         has_few_terms_[index] && hooks_of(node, 0).empty();
}

void DividedPass::hand_over(uint32_t index) {
  const auto found = receivers_.find(index);
  if (found == receivers_.end()) return;
  accumulate_all(pass_, {found->second.data(), found->second.size()});
  handed_[index] = true;
}

}  // namespace opwright::detail
