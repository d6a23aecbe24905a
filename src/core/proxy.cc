#include "core/proxy.h"

#include "core/tensor_memory.h"
#include "opwright/detail/thread_state.h"

namespace opwright::detail {
namespace {

thread_local const HandledCall* handled_call = nullptr;
thread_local const Op* running_op = nullptr;

}  // namespace

template <>
void destroy<Proxy>(RefCounted* object) noexcept {
  delete static_cast<Proxy*>(object);
}

HandledCall::HandledCall(const Op& op)
    : op(op),
      is_recorded(!(thread_state().mode & kNoGrad)),
      outer_(std::exchange(handled_call, this)) {}

HandledCall::~HandledCall() { handled_call = outer_; }

const HandledCall* HandledCall::current() { return handled_call; }

RunningNode::RunningNode(const Op& op) : outer_(std::exchange(running_op, &op)) {}

RunningNode::~RunningNode() { running_op = outer_; }

const Op* RunningNode::current() { return running_op; }

Ref<Proxy>& tracer() {
  static thread_local Ref<Proxy> current;
  return current;
}

Tensor make_proxy_tensor(const MetaTensor& meta, Place place, Ref<Proxy> proxy,
                         const Tensor& versioned) {
  Tensor tensor = hollow(meta, place);
  TensorImpl& self = impl(tensor);
  const bool lends = versioned && impl(versioned).storage;
  self.storage = lends ? impl(versioned).storage : Ref<Storage>(new Storage);
  self.epoch = self.storage->epoch;
  self.proxy = std::move(proxy);
  return tensor;
}

Tensor shape_of(const Tensor& tensor) {
  Tensor shape = hollow(tensor.meta(), tensor.place());
  if (const Ref<Proxy>& proxy = impl(tensor).proxy) impl(shape).proxy = proxy->shape_only();
  return shape;
}

Tensor conformed(Tensor gradient, const Tensor& like) {
  const Ref<Proxy> proxy = impl(like).proxy ? impl(like).proxy : impl(gradient).proxy;
  return proxy ? proxy->conform(gradient, like) : gradient;
}

}  // namespace opwright::detail
