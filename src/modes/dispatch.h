// Where the modes meet an eager call.
#pragma once

#include "call/invocation.h"
#include "opwright/detail/thread_state.h"

namespace opwright::detail {

inline constexpr uint32_t kIntercepting =
    kAutocast | kTracing | kCheckFinite | kProfiling | kSharding | kWatchingReads;

// With one of those modes on: whether any has work to do on this call.
bool intercepts(const Op& op, std::initializer_list<TensorArgument> inputs);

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

// Each makes the call, with its own mode off if the calls inside are not its concern.
TensorLists autocast(Invocation call);
TensorLists check_finite(const Invocation& call);
TensorLists profile(const Invocation& call);

}  // namespace opwright::detail
