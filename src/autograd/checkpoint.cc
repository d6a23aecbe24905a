#include "autograd/checkpoint.h"

#include <algorithm>

#include "autograd/saved.h"
#include "autograd/shared_memory.h"
#include "call/primitives.h"
#include "core/draw_scope.h"
#include "core/proxy.h"

namespace opwright::detail {
namespace {

// The modes that change what a function computes or saves.
constexpr uint32_t kForwardModes = kAutocast | kCompositeGradients | kNoFallback;

[[noreturn]] void throw_different(const Op& op) {
  throw RuntimeError(
      "checkpoint: the function did not come to ", op.name,
      " by the same ops and values when it was run again; something that it uses has changed "
      "since forward, or it draws random numbers outside opwright");
}

}  // namespace

void Checkpoint::record(Node& self, const TensorList& arguments) {
  mode_ = thread_state().mode & kForwardModes;
  if (thread_state().mode & kCheckpointing) Tape::note_node(self);
  for (const Tensor& each : arguments) {
    self.inputs.push_back({each.requires_grad() ? impl(each).edge : Edge(), save_elements(each)});
  }
  Tape tape(false);
  TensorList own;
  {
    const KeyLog log(keys_, false);
    own = run();
  }
  for (WrittenState& state : tape.states) {
    // Else it was the function's own temporary.
    if (has_other_handles(state.target)) states_.push_back(std::move(state));
  }
  tape.states.clear();
  own.insert(own.end(), arguments.begin(), arguments.end());
  drop_saved(self, tape, own);
}

// What else has a handle, such as a weight, would not be freed.
void Checkpoint::drop_saved(Node& self, const Tape& tape, const TensorList& own) {
  for (size_t number = 0; number < tape.nodes.size(); ++number) {
    Node& node = *tape.nodes[number];
    if (node.unique()) continue;
    size_t next = 0;
    for_each_saved(node, [&](SavedTensor& saved) {
      const size_t position = next++;
      if (!has_elements(saved) || has_changed(saved)) return;
      const Tensor& tensor = saved.tensor;
      const auto is_same = [&](const Tensor& each) { return shares_memory(each, tensor); };
      // Every rank must decide alike, and a sharded tensor's piece is always a handle.
      const bool is_freed =
          impl(tensor).proxy
              ? position >= node.inputs.size() ||
                    tape.has_made(node.inputs[position].edge.node.get())
              : !has_other_handles(tensor) || std::any_of(own.begin(), own.end(), is_same);
      if (!is_freed) return;
      dropped_.push_back({number, position, node.op, tensor.meta(), fingerprint_of(tensor)});
      saved = {shape_of(tensor), dropped_.size()};
      notes_of(node).checkpoint = {Ref<Node>::share(&self)};
    });
  }
}

std::vector<SavedTensor> Checkpoint::recompute(const Node& self,
                                               const std::vector<SavedTensor>& saved) {
  TensorList arguments;
  for (size_t i = 0; i < saved.size(); ++i) {
    const auto is_state = [&](const WrittenState& each) {
      return shares_memory(each.target, saved[i].tensor);
    };
    if (has_changed(saved[i]) && std::none_of(states_.begin(), states_.end(), is_state)) {
      throw_changed("checkpoint", "an argument", saved[i]);
    }
    arguments.push_back(with_history(saved[i].tensor, self.inputs[i].edge));
    impl(arguments.back()).is_view = false;
  }
  // The function sees its state as it did the first time, and leaves no trace in it.
  const Untaped aside;
  std::vector<std::tuple<Tensor, uint64_t, uint32_t>> present;
  for (const WrittenState& each : states_) {
    const Storage& storage = *impl(each.target).storage;
    present.emplace_back(primitives.copy(each.target), storage.version, storage.epoch);
  }
  const auto restore = [&] {
    for (size_t i = 0; i < states_.size(); ++i) {
      const Tensor& target = states_[i].target;
      const auto& [value, version, epoch] = present[i];
      assign(target, value);
      impl(target).storage->epoch = epoch;
      // Ranks tell each other of writes by their versions.
      if (!impl(target).proxy) impl(target).storage->version = version;
    }
  };
  std::vector<SavedTensor> found;
  try {
    for (size_t i = states_.size(); i-- > 0;) assign(states_[i].target, states_[i].before);
    const ModeGuard recording(Mode(kNoGrad | kForwardModes), false);
    const ModeGuard as_before(Mode(mode_), true);
    const KeyLog log(keys_, true);
    const Tape tape(true);
    run_again(arguments);
    found = find_dropped(tape);
  } catch (...) {
    restore();
    throw;
  }
  restore();
  return found;
}

std::vector<SavedTensor> Checkpoint::find_dropped(const Tape& tape) const {
  std::vector<SavedTensor> found;
  for (const Dropped& each : dropped_) {
    if (each.node >= tape.nodes.size() || tape.nodes[each.node]->op != each.op)
      throw_different(*each.op);
    SavedTensor& match = found.emplace_back();
    size_t position = 0;
    for_each_saved(*tape.nodes[each.node], [&](const SavedTensor& saved) {
      if (position++ == each.position) match = saved;
    });
    const Tensor& tensor = match.tensor;
    if (!has_elements(match) || tensor.shape() != each.meta.shape() ||
        tensor.dtype() != each.meta.dtype() || fingerprint_of(tensor) != each.fingerprint) {
      throw_different(*each.op);
    }
    const auto is_state = [&](const WrittenState& state) {
      return shares_memory(state.target, tensor);
    };
    if (std::any_of(states_.begin(), states_.end(), is_state)) {
      const Untaped aside;
      const DType dtype = impl(tensor).saved_for;
      match = save_elements(primitives.copy(tensor));
      impl(match.tensor).saved_for = dtype;
    }
  }
  return found;
}

std::vector<SavedTensor> Recomputed::saved_of(Node& node) {
  std::vector<SavedTensor> all;
  for_each_saved(node, [&](const SavedTensor& saved) { all.push_back(saved); });
  const Edge edge = node.notes ? node.notes->checkpoint : Edge();
  if (!edge.node) return all;
  Node& checkpoint = *edge.node;
  if (!by_checkpoint_.count(&checkpoint)) {
    auto again = dynamic_cast<Checkpoint&>(checkpoint).recompute(checkpoint, saved_of(checkpoint));
    by_checkpoint_[&checkpoint] = std::move(again);
  }
  std::vector<SavedTensor>& again = by_checkpoint_[&checkpoint];
  for (SavedTensor& saved : all) {
    if (is_dropped(saved)) saved = std::move(again[saved.version - 1]);
  }
  return all;
}

}  // namespace opwright::detail
