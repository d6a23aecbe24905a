// How many processors the system lets this process use.
#pragma once

#include <optional>

namespace opwright::detail {

// The processors' worth of time that the process's control groups allow it, if they set a limit.
std::optional<double> processor_quota();

}  // namespace opwright::detail
