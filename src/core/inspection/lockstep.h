// Two threads that take turns instruction by instruction, so that a race between them is lost
// every time, even on one core. Locks and atomics work as ever, as the threads are real.
#pragma once

#include <functional>

namespace opwright::detail {

// It is told which thread it is, and calls the function once it has set itself up.
using LockstepBody = std::function<void(int thread, const std::function<void()>& begin_stepping)>;

// The threads run freely after `most_steps` instructions or most system calls, and from the start
// where they cannot be stepped. Gives the steps taken. An exception reaches the caller.
int in_lockstep(int most_steps, const LockstepBody& body);

}  // namespace opwright::detail
