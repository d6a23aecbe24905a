#include "autograd/hooks.h"

#include <pthread.h>

#include <algorithm>
#include <mutex>

#include "autograd/layouts.h"
#include "autograd/notes.h"
#include "autograd/tape.h"
#include "core/proxy.h"

namespace opwright::detail {
namespace {

// Guards every node's hooks and retainers. No hook runs, or is freed, while it is held.
std::mutex hooks_mutex;
[[maybe_unused]] const int fork_handler = pthread_atfork(
    [] { hooks_mutex.lock(); }, [] { hooks_mutex.unlock(); }, [] { hooks_mutex.unlock(); });

const Edge& edge_of(const char* function, const Tensor& tensor) {
  if (!tensor.requires_grad()) {
    throw RuntimeError(function, ": the tensor does not require a gradient, so none will reach it");
  }
  return impl(tensor).edge;
}

Ref<Node>& retainer_place(Node& node, uint32_t slot) {
  std::vector<Ref<Node>>& retainers = notes_of(node).retainers;
  if (retainers.size() <= slot) retainers.resize(slot + 1);
  return retainers[slot];
}

void check_replacement(const Node& node, const MetaTensor& meta, const Tensor& given) {
  const std::string start =
      join("a hook on ", node.op ? join("the output of ", node.op->name) : "a leaf",
           " returned a gradient ");
  if (given.shape() != meta.shape()) {
    throw ValueError(start, "of shape ", given.shape(), ", but it must have ", meta.shape());
  }
  if (given.dtype() != meta.dtype()) {
    throw TypeError(start, "of dtype ", given.dtype(), ", but it must be ", meta.dtype());
  }
  if (given.place() != node.place) {
    throw ValueError(start, "on ", given.place(), ", but it must be on ", node.place);
  }
}

}  // namespace

void add_hook(const Tensor& tensor, std::shared_ptr<GradientHook> hook) {
  const Edge& edge = edge_of("register_hook", tensor);
  if (Tape::has_been_hooked(edge.node.get())) return;
  hook->slot = edge.slot;
  std::vector<std::shared_ptr<GradientHook>> before;
  const std::lock_guard lock(hooks_mutex);
  auto& hooks = notes_of(*edge.node).hooks;
  before.swap(hooks);
  std::copy_if(before.begin(), before.end(), std::back_inserter(hooks),
               [](const auto& other) { return !other->removed; });
  hooks.push_back(std::move(hook));
}

std::vector<std::shared_ptr<GradientHook>> hooks_of(const Node& node, uint32_t slot) {
  std::vector<std::shared_ptr<GradientHook>> hooks;
  if (!node.notes) return hooks;
  const std::lock_guard lock(hooks_mutex);
  for (const auto& hook : node.notes->hooks) {
    if (hook->slot == slot && !hook->removed) hooks.push_back(hook);
  }
  return hooks;
}

void run_hooks(const Node& node, uint32_t slot, Tensor& gradient) {
  const MetaTensor& meta = node.outputs[slot].meta;
  for (const auto& hook : hooks_of(node, slot)) {
    if (hook->removed) continue;
    if (!gradient) gradient = filled(meta, node.place, 0);
    // The hook may write to it, and other tensors' gradients may be the same buffer.
    if (!is_sole_owner(gradient)) gradient = primitives.copy(gradient);
    if (Tensor given = hook->call(gradient)) gradient = std::move(given);
    check_replacement(node, meta, gradient);
    gradient = kept_from_user(std::move(gradient));
    if (gradient.requires_grad() && (thread_state().mode & kNoGrad)) gradient = gradient.detach();
    if (gradient.pattern() || meta.pattern()) {
      gradient = in_layout_of(meta, node.place, !node.op, std::move(gradient));
    }
  }
}

void move_hooks(Node& from, Node& to) {
  if (!from.notes) return;
  const std::lock_guard lock(hooks_mutex);
  notes_of(to).hooks.swap(from.notes->hooks);
}

void retain_grad(const Tensor& tensor) {
  const Edge& edge = edge_of("retain_grad", tensor);
  if (tensor.is_leaf()) return;
  // Made before the lock is taken, as a proxy may run any code.
  const Tensor form = shape_of(tensor);
  const std::lock_guard lock(hooks_mutex);
  Ref<Node>& retainer = retainer_place(*edge.node, edge.slot);
  if (retainer) return;
  retainer = Ref<Node>(new LeafNode);
  retainer->place = tensor.place();
  retainer->outputs.push_back({tensor.meta(), {form}});
}

Ref<Node> retainer_of(const Node& node, uint32_t slot) {
  if (!node.notes) return {};
  const std::lock_guard lock(hooks_mutex);
  return slot < node.notes->retainers.size() ? node.notes->retainers[slot] : Ref<Node>();
}

void move_retainer(const Edge& from, Node& to, uint32_t slot) {
  if (!retainer_of(*from.node, from.slot)) return;
  // What was accumulated belongs to the old value, which may have another shape.
  Ref<Node> old;
  const std::lock_guard lock(hooks_mutex);
  old = std::move(retainer_place(*from.node, from.slot));
  Ref<Node>& retainer = retainer_place(to, slot);
  retainer = Ref<Node>(new LeafNode);
  retainer->place = to.place;
}

}  // namespace opwright::detail
