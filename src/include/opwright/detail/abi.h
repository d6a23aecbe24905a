// Libraries and programs compile opwright's layouts into themselves, so each checks at its start
// that the runtime has the same.
#pragma once

namespace opwright::detail {

// scripts/record_abi.py sets it, when a layout has changed.
constexpr char kAbi[] = "d80885ae8ac5";

// Ends the process with a message if the runtime has another tag. Its signature never changes.
bool require_abi(const char* built_for);

[[gnu::used, gnu::visibility("hidden")]] inline const bool has_abi = require_abi(kAbi);

}  // namespace opwright::detail
