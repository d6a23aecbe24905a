#include "autograd/hidden_inputs.h"

#include <algorithm>

#include "autograd/notes.h"

namespace opwright::detail {
namespace {

thread_local OwedGradients* innermost = nullptr;

[[noreturn]] void throw_hidden(const Node& node, const Edge& hidden) {
  throw RuntimeError(node.op->name, ": forward used a tensor of shape ",
                     hidden.node->outputs[hidden.slot].meta.shape(),
                     " that requires a gradient, and would get none; pass it to apply as a "
                     "positional argument, or detach() it if it is a constant");
}

}  // namespace

void expect_none_hidden(const Node& node, const TensorList& inputs) {
  if (!node.notes || node.notes->hidden.empty()) return;
  Plan behind;
  for (const Edge& hidden : node.notes->hidden) {
    behind.add(hidden.node.get());
    for (const Tensor& input : inputs) {
      if (input.requires_grad() && behind.find(impl(input).edge.node.get()) != Plan::kNone) {
        throw_hidden(node, hidden);
      }
    }
  }
}

OwedGradients::OwedGradients(const Node& node)
    : node_(node), owed_(node.notes->hidden), outer_(std::exchange(innermost, this)) {}

OwedGradients::~OwedGradients() { innermost = outer_; }

void OwedGradients::pay(const Plan& plan) {
  const auto is_paid = [&](const Edge& edge) { return plan.find(edge.node.get()) != Plan::kNone; };
  for (OwedGradients* each = innermost; each; each = each->outer_) {
    std::vector<Edge>& owed = each->owed_;
    owed.erase(std::remove_if(owed.begin(), owed.end(), is_paid), owed.end());
  }
}

void OwedGradients::expect_paid() const {
  if (!owed_.empty()) throw_hidden(node_, owed_[0]);
}

}  // namespace opwright::detail
