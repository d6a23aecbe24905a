// What a Call tells a profile.
#pragma once

#include "opwright/detail/call.h"

namespace opwright::detail {

struct Stages {
  // In nanoseconds.
  int64_t infer_meta = 0;
  int64_t kernel = 0;
  // The kernel's key. Undefined if the op ran none itself.
  DType dtype = DType::undefined;
  Place place;
  bool fell_back = false;
};

struct Stopwatch {
  Stages stages;
  int64_t stage_start = 0;
  // The call whose kernel is running. Calls that the kernel makes are part of its time.
  const Call* computing = nullptr;
};

// That of the innermost call that is being profiled, if any.
inline thread_local Stopwatch* stopwatch = nullptr;

int64_t now();
int64_t now_with_devices_idle();

}  // namespace opwright::detail
