// Stops at the first op whose result holds a NaN or an infinity.
#pragma once

#include "call/invocation.h"
#include "opwright/detail/node.h"

namespace opwright::detail {

struct NonFiniteError : Error {
  using Error::Error;
};

// Has the nodes of these results remember the user's line.
void note_origin(const TensorLists& outputs);

// The same error, with the forward call that `node` stands for.
NonFiniteError in_backward_of(const Node& node, const NonFiniteError& error);

// The user's line that is running. Null without an interpreter.
extern std::string (*describe_caller)();

}  // namespace opwright::detail
