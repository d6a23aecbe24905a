#include "autograd/tape.h"

#include <algorithm>

#include "call/primitives.h"
#include "core/tensor_memory.h"

namespace opwright::detail {
namespace {

thread_local Tape* innermost = nullptr;

}  // namespace

Tape::Tape(bool repeats) : repeats_(repeats), before_(std::exchange(innermost, this)) {}

Tape::~Tape() {
  innermost = before_;
  if (before_) before_->made_.merge(made_);
}

void Tape::note_node(Node& node) {
  innermost->nodes.push_back(Ref<Node>::share(&node));
  innermost->made_.insert(&node);
}

void Tape::note_write(const Op& op, const TensorSpec& spec, const Tensor& target) {
  if (!target.is_leaf()) {
    if (innermost->has_made(impl(target).edge.node.get())) return;
    throw RuntimeError(op.name, ": ", spec.name,
                       " has a history from before the checkpoint, whose function runs twice; use "
                       "the op that is not in place");
  }
  if (!impl(target).storage) return;
  const Untaped aside;
  const auto is_same = [&](const WrittenState& each) {
    return shares_memory(each.target, target) && same_elements(each.target, target);
  };
  for (Tape* tape = innermost; tape; tape = tape->before_) {
    if (std::any_of(tape->states.begin(), tape->states.end(), is_same)) continue;
    tape->states.push_back({target.detach(), primitives.copy(target)});
  }
}

bool Tape::has_been_hooked(const Node* node) {
  for (const Tape* tape = innermost; tape && !tape->has_made(node); tape = tape->before_) {
    if (tape->repeats_) return true;
  }
  return false;
}

}  // namespace opwright::detail
