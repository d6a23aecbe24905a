// Where the modes meet an eager call.
#pragma once

#include "call/invocation.h"
#include "opwright/detail/thread_state.h"

namespace opwright::detail {

// Each makes the call, with its own mode off if the calls inside are not its concern.
// Replaces the inputs on meta beside others that are not, and says whether there were any. Throws
// if the call would read one.
bool stand_in_for_meta(Invocation& call);
TensorLists autocast(Invocation call);
TensorLists check_finite(const Invocation& call);
TensorLists profile(const Invocation& call);

// For check_finite: has the nodes of these results remember the user's line.
void note_origin(const TensorLists& outputs);
// The user's line that is running. Null without an interpreter.
extern std::string (*describe_caller)();

}  // namespace opwright::detail
