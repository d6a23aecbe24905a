// What stands behind a tensor with no data of its own, such as a traced or a sharded one.
//
// Autograd treats such a tensor like any other. A call that takes one is recorded as usual, but its
// proxy gives the results in place of the kernel.
#pragma once

#include <optional>

#include "opwright/detail/op.h"

namespace opwright::detail {

struct Invocation;

class Proxy : public RefCounted {
 public:
  virtual ~Proxy() = default;

  // Gives the outputs, or nothing to have the function run its composite rule or `invoke`.
  // `needs_history` says that the call is recorded but has no node, so that only those can be
  // differentiated.
  virtual std::optional<std::vector<TensorList>> handle(const Invocation& call,
                                                        bool needs_history) = 0;
  // For a node that saves only a tensor's shape, and for Tensor::detach.
  virtual Ref<Proxy> shape_only() = 0;
  virtual Ref<Proxy> detached() = 0;
  // The gradient of `like`, as the user is to get it. One of the two has this proxy.
  virtual Tensor conform(const Tensor& gradient, const Tensor& like) = 0;
  // Whether it is a gradient that is not yet in that form, and so is not to be added in place.
  virtual bool is_pending() = 0;
  virtual std::string why_no_data() = 0;
};

// Lives while a proxy handles a call, which it may do under other modes than its caller's.
class HandledCall {
 public:
  explicit HandledCall(const Op& op);
  HandledCall(const HandledCall&) = delete;
  ~HandledCall();

  // This thread's innermost, or null.
  static const HandledCall* current();

  const Op& op;
  const bool is_recorded;

 private:
  const HandledCall* outer_;
};

// Lives while a backward pass runs a node of `op`. The results of that op's gradient function then
// go to the pass, and not to a user.
class RunningNode {
 public:
  explicit RunningNode(const Op& op);
  RunningNode(const RunningNode&) = delete;
  ~RunningNode();

  // The op of this thread's innermost, or null.
  static const Op* current();

 private:
  const Op* outer_;
};

// Handles every call on this thread while kTracing is on.
Ref<Proxy>& tracer();

// `versioned`, if there is one, lends its counters, so that a write to it is noticed.
Tensor make_proxy_tensor(const MetaTensor& meta, Place place, Ref<Proxy> proxy,
                         const Tensor& versioned);
// The shape, dtype, place and kind of proxy, with no data.
Tensor shape_of(const Tensor& tensor);
Tensor conformed(Tensor gradient, const Tensor& like);

}  // namespace opwright::detail
