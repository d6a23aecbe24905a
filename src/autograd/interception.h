// How a Recording asks the modes for a call. They define this, and Recording::run_modes.
#pragma once

#include "opwright/detail/node.h"

namespace opwright::detail {

inline constexpr uint32_t kIntercepting =
    kAutocast | kTracing | kCheckFinite | kProfiling | kSharding | kWatchingReads | kCheckpointing;

// With one of those modes on: whether any has work to do on this call.
bool intercepts(const Op& op, std::initializer_list<TensorArgument> inputs);

}  // namespace opwright::detail
