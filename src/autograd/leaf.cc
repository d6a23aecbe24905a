#include "autograd/leaf.h"

#include <pthread.h>

#include <chrono>
#include <mutex>
#include <thread>

#include "autograd/hooks.h"
#include "autograd/read_watch.h"
#include "autograd/shared_memory.h"
#include "call/primitives.h"
#include "core/extents.h"
#include "core/proxy.h"
#include "core/tensor_memory.h"

namespace opwright {
namespace detail {
namespace {

// Guards every leaf's gradient. Nothing may let go of the interpreter's lock while holding it, as
// a thread that waits here may have that lock.
std::mutex grad_mutex;
LeafNode* first_with_grad = nullptr;
uint32_t forks = 1;
[[maybe_unused]] const int fork_handler = pthread_atfork(
    [] { grad_mutex.lock(); }, [] { grad_mutex.unlock(); }, [] { ++forks, grad_mutex.unlock(); });

LeafNode* leaf_node(const Tensor& tensor) {
  return tensor && tensor.is_leaf() ? static_cast<LeafNode*>(impl(tensor).edge.node.get())
                                    : nullptr;
}

bool is_pending(const Tensor& tensor) {
  return impl(tensor).proxy && impl(tensor).proxy->is_pending();
}

// What holds the tensor's grad, if it is a leaf or is retained.
LeafNode* grad_holder(const Tensor& tensor) {
  if (tensor.is_leaf()) return leaf_node(tensor);
  const Edge& edge = impl(tensor).edge;
  return static_cast<LeafNode*>(retainer_of(*edge.node, edge.slot).get());
}

}  // namespace

LeafNode& make_leaf_node(const Tensor& tensor) {
  if (LeafNode* existing = leaf_node(tensor)) return *existing;
  auto* node = new LeafNode;
  impl(tensor).edge = {Ref<Node>(node), 0};
  node->outputs.push_back({tensor.meta(), {impl(tensor).proxy ? shape_of(tensor) : Tensor()}});
  node->place = tensor.place();
  report_new_node(*node);
  return *node;
}

void LeafNode::expect_to_fit() const {
  const MetaTensor& meta = outputs[0].meta;
  if (retired_) {
    throw RuntimeError("backward: a leaf that was ", meta.dtype(), meta.shape(),
                       " in forward has since been reshaped, transposed or converted in place; "
                       "do that after backward, or run forward again");
  }
  expect_grad_like(meta);
}

void LeafNode::expect_grad_like(const MetaTensor& meta) const {
  const Tensor grad = current_grad();
  if (grad && (grad.shape() != meta.shape() || grad.dtype() != meta.dtype())) {
    throw RuntimeError("backward: the grad of a ", meta.dtype(), meta.shape(), " leaf was made ",
                       grad.dtype(), grad.shape(), " in place; set it to None first");
  }
}

void LeafNode::retire(LeafNode* next) {
  retired_ = true;
  if (next) {
    move_hooks(*this, *next);
    for (Ref<Node>& node : std::exchange(predecessors_, {})) {
      if (!node->unique()) next->predecessors_.push_back(std::move(node));
    }
    if (!unique()) next->predecessors_.push_back(Ref<Node>::share(this));
  }
  exchange_grad({});
}

LeafNode::~LeafNode() {
  if (grad_) exchange_grad({});
}

Tensor LeafNode::exchange_grad(Tensor next) {
  if (next && impl(next).storage) impl(next).storage->holds_grad = true;
  const std::lock_guard lock(grad_mutex);
  if (next && !grad_) {
    next_ = std::exchange(*(link_ = &first_with_grad), this);
    if (next_) next_->link_ = &next_;
  } else if (grad_ && !next) {
    if ((*link_ = next_)) next_->link_ = link_;
  }
  return std::exchange(grad_, std::move(next));
}

bool LeafNode::is_in_a_grad(const Tensor& tensor) {
  if (!impl(tensor).storage || !impl(tensor).storage->holds_grad) return false;
  const std::lock_guard lock(grad_mutex);
  for (const LeafNode* each = first_with_grad; each; each = each->next_) {
    if (overlap(each->grad_, tensor)) return true;
  }
  return false;
}

Tensor kept_from_user(Tensor gradient) {
  const TensorImpl& self = impl(gradient);
  if (self.proxy || !self.storage) return gradient;
  const bool is_own = self.unique() && !has_other_handles(gradient) && !is_imported(*self.storage);
  return is_own ? gradient : primitives.copy_to(gradient, gradient.place(), false);
}

Tensor add_gradients(Tensor a, const Tensor& b) {
  if (a.pattern() || b.pattern()) return primitives.add_in_any_layout({a, b});
  const bool reuses =
      is_sole_owner(a) && !b.requires_grad() && !impl(b).proxy && !(thread_state().mode & kTracing);
  return reuses ? primitives.add_in_place(a, b) : primitives.add(a, b);
}

GradLock::GradLock(LeafNode& leaf, bool waits) : writer_(leaf.writer_) {
  static std::atomic<uint32_t> threads = 0;
  static thread_local const uint32_t thread = ++threads;
  const uint64_t self = uint64_t{forks} << 32 | thread;
  const auto take = [&] {
    uint64_t holder = writer_.load(std::memory_order_relaxed);
    // A thread that held it when the process was forked does not exist here.
    const bool is_free = holder == self || holder >> 32 != forks;
    before_ = holder == self ? self : 0;
    return is_free && writer_.compare_exchange_strong(holder, self);
  };
  if ((is_held_ = take()) || !waits) return;
  void* const token = thread_state().holds_host_lock ? host.unlock() : nullptr;
  while (!(is_held_ = take())) std::this_thread::sleep_for(std::chrono::microseconds(20));
  if (token) host.lock(token);
}

GradLock::~GradLock() {
  if (is_held_) writer_.store(before_, std::memory_order_release);
}

Tensor LeafNode::current_grad() const {
  const std::lock_guard lock(grad_mutex);
  return grad_;
}

Tensor LeafNode::writable_grad() const {
  Tensor own = current_grad();
  return own && !is_lent && !own.pattern() && is_writable(own) && !is_pending(own) ? own : Tensor();
}

void note_lent_grad(const Tensor& leaf, const Tensor& copy) {
  if (LeafNode* node = leaf_node(leaf)) node->is_lent |= !node->is_assigned;
  if (LeafNode* node = leaf_node(copy)) node->is_lent = true;
}

void LeafNode::accumulate(Tensor gradient) {
  const GradLock writing(*this, true);
  if (const Tensor own = writable_grad(); own && !is_pending(gradient)) {
    primitives.add_in_place(own, gradient.pattern() ? primitives.to_dense(gradient) : gradient);
    return;
  }
  Tensor total = current_grad();
  total = total                     ? add_gradients(total, gradient)
          : is_sole_owner(gradient) ? std::move(gradient)
                                    : primitives.copy(gradient);
  TensorImpl& self = impl(total);
  self.is_view = self.views_graph = self.detached = false;
  exchange_grad(std::move(total));
  is_assigned = is_lent = false;
}

}  // namespace detail

bool Tensor::is_leaf() const { return !state().edge.node || !state().edge.node->op; }

Tensor& Tensor::set_requires_grad(bool requires_grad) {
  if (requires_grad == this->requires_grad()) return *this;
  if (!is_leaf()) {
    throw RuntimeError("requires_grad can only be changed on a leaf; use detach() for this tensor");
  }
  if (requires_grad) {
    expect_floating("a tensor that requires a gradient", meta());
    detail::make_leaf_node(*this);
    impl_->detached = impl_->is_view;
  }
  impl_->requires_grad = requires_grad;
  return *this;
}

Tensor Tensor::grad() const {
  const detail::LeafNode* node = detail::grad_holder(*this);
  return node ? node->current_grad() : Tensor();
}

void Tensor::set_grad(const Tensor& grad) {
  detail::LeafNode* holder = detail::grad_holder(*this);
  if (!grad && !holder) return;
  if (!defined() || (!is_leaf() && !holder)) {
    throw RuntimeError("only a leaf tensor has a grad, unless retain_grad() was called");
  }
  if (grad) {
    expect_floating("a tensor with a grad", meta());
    expect_shape("grad", grad.meta(), shape());
    if (grad.dtype() != dtype()) {
      throw TypeError("grad must be ", dtype(), ", but is ", grad.dtype());
    }
    if (grad.place() != place()) {
      throw ValueError("grad must be on ", place(), ", but is on ", grad.place());
    }
  }
  Tensor replacement = grad.detach();
  if (grad) replacement = detail::conformed(std::move(replacement), *this);
  detail::LeafNode& node = holder ? *holder : detail::make_leaf_node(*this);
  node.exchange_grad(std::move(replacement));
  node.is_assigned = true;
  node.is_lent = false;
}

}  // namespace opwright
