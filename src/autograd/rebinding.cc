// In-place ops that change a tensor's shape or dtype, and what becomes of its views and history.
#include <algorithm>

#include "autograd/hooks.h"
#include "autograd/leaf.h"
#include "autograd/shared_memory.h"
#include "call/primitives.h"
#include "core/proxy.h"
#include "core/tensor_memory.h"
#include "opwright/context.h"

namespace opwright::detail {
namespace {

constexpr TensorSpec kInput[] = {{"x", kDifferentiable}};
constexpr TensorSpec kOutput[] = {{"out", kGradientTaken}};
constexpr Op kRearranged{"opwright", "rearranged", 0, kInput, {}, kOutput};

// The history of a result whose elements have moved without a record of where to.
struct RearrangedNode final : Node {
  void apply(NodeCall&) override {
    throw RuntimeError("backward: a result of ", inputs[0].edge.node->op->name,
                       " was reshaped or transposed in place under no_grad, so its gradient would "
                       "be wrong; do that outside no_grad, or to a detach() of it");
  }
};

// A Call adds the op's name to its errors, and a proxy does not.
template <typename... Parts>
[[noreturn]] void refuse(const Parts&... parts) {
  const HandledCall* call = HandledCall::current();
  throw RuntimeError(call ? join(call->op.name, ": ") : "", parts...);
}

[[noreturn]] void refuse_to_move(const char* argument) {
  refuse(argument,
         " needs new memory for its new dtype or shape, and the base, views or arrays that share "
         "its present memory would not follow; use the op that is not in place");
}

bool is_recorded() {
  const HandledCall* call = HandledCall::current();
  return call ? call->is_recorded : !(thread_state().mode & kNoGrad);
}

// Whether the elements stay where they are, and only their dtype or memory is another.
bool only_converts(const Tensor& from, const Tensor& to) {
  return from.shape() == to.shape() && !shares_memory(from, to);
}

// `values` has an element for each of `from`. Moves them as the view `to` moves those.
Tensor permuted_like(const Tensor& values, const Tensor& from, const Tensor& to) {
  const Reach reach = reach_of(from.shape(), from.strides());
  const Context context(values.place());
  const Tensor buffer = context.zeros({reach.high - reach.low + 1}, values.dtype());
  Tensor laid_out = buffer.as_strided(from.shape(), from.strides(), -reach.low);
  context.copy(values, &laid_out);
  const int64_t shift =
      (impl(to).data - impl(from).data) / static_cast<int64_t>(size_of(from.dtype()));
  return buffer.as_strided(to.shape(), to.strides(), shift - reach.low);
}

// The leaf's grad, for the leaf as it is about to be.
Tensor carried_grad(const Tensor& leaf, const Tensor& next) {
  Tensor grad = leaf.grad();
  if (!grad) return {};
  const ModeGuard no_grad(kNoGrad, true);
  if (only_converts(leaf, next)) return primitives.cast(grad, next.dtype());
  const bool repeats = std::count(leaf.strides().begin(), leaf.strides().end(), 0) > 0;
  if (impl(leaf).proxy || leaf.pattern() || leaf.numel() != next.numel() || repeats) {
    refuse("the tensor's grad cannot follow it to the shape ", next.shape(),
           "; set its grad to None first");
  }
  if (grad.pattern()) grad = primitives.to_dense(grad);
  const bool keeps_order = !shares_memory(leaf, next) || leaf.numel() == 0;
  return primitives.cast(keeps_order ? Context(grad.place()).reshape(grad, next.shape())
                                     : permuted_like(grad, leaf, next),
                         next.dtype());
}

void take_elements(const Tensor& target, const Tensor& source) {
  TensorImpl& self = impl(target);
  if (!shares_memory(target, source)) self.is_view = self.views_graph = self.detached = false;
  if (self.is_saved) forget_save(self);
  self.meta = source.meta();
  self.strides = source.strides();
  self.numel = source.numel();
  self.place = source.place();
  share_buffer(self, impl(source));
  if (is_floating(source.dtype())) return;
  self.edge = {};
  self.requires_grad = false;
}

// Graphs that were recorded before keep the old node, whose gradients would not fit.
void rebind_leaf(Tensor leaf, const Tensor& source) {
  const bool stays_floating = is_floating(source.dtype());
  const Tensor grad = stays_floating ? carried_grad(leaf, source) : Tensor();
  const Ref<Node> old = std::exchange(impl(leaf).edge, {}).node;
  take_elements(leaf, source);
  static_cast<LeafNode&>(*old).retire(stays_floating ? &make_leaf_node(leaf) : nullptr);
  leaf.set_grad(grad);
}

void rebind_unrecorded(const Tensor& result, const Tensor& source) {
  Edge& edge = impl(result).edge;
  if (retainer_of(*edge.node, edge.slot)) {
    refuse(
        "the tensor retains its grad, which cannot follow a change of shape or dtype under "
        "no_grad; make the change outside no_grad, or use the op that is not in place");
  }
  if (!only_converts(result, source)) {
    Ref<Node> node(new RearrangedNode);
    node->op = &kRearranged;
    node->place = source.place();
    node->inputs.push_back({edge, {}});
    node->outputs.push_back({source.meta(), {}});
    edge = {std::move(node), 0};
  }
  take_elements(result, source);
}

}  // namespace

void expect_movable(const char* argument, const Tensor& tensor) {
  const TensorImpl& self = impl(tensor);
  // A proxy's handler works on handles of its own, and answers for the views.
  if (!self.storage || self.numel == 0 || HandledCall::current()) return;
  if (has_other_handles(tensor) || is_imported(*self.storage)) refuse_to_move(argument);
}

void rebind(const Tensor& target, const Tensor& source) {
  const TensorImpl& self = impl(target);
  if (self.proxy && self.is_view && !tracer() && !shares_memory(target, source)) {
    refuse_to_move("a view");
  }
  if (!self.edge.node || (!self.proxy && same_elements(target, source))) {
    take_elements(target, source);
  } else if (target.is_leaf()) {
    rebind_leaf(target, source);
  } else if (is_recorded() || !is_floating(source.dtype())) {
    take_elements(target, source);
  } else {
    rebind_unrecorded(target, source);
  }
}

}  // namespace opwright::detail
