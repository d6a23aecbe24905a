#include "core/inspection/lockstep.h"

#include <sched.h>
#include <semaphore.h>
#include <sys/syscall.h>

#include <atomic>
#include <exception>
#include <thread>
#include <utility>

#include "core/inspection/single_step.h"

#ifdef __linux__
#include <linux/futex.h>
#else
// No system call is looked at there.
enum { SYS_futex, FUTEX_CMD_MASK, FUTEX_WAIT, FUTEX_WAKE };
#endif

namespace opwright::detail {
namespace {

// What a thread is about to sleep on, as it does for a lock that is taken.
struct Sleep {
  bool would_block() const { return word && __atomic_load_n(word, __ATOMIC_RELAXED) == expected; }

  const uint32_t* word = nullptr;
  uint32_t expected = 0;
};

bool is_futex(Instruction next, int command) {
  return next.is_system_call() && next.call == SYS_futex &&
         (next.arguments[1] & FUTEX_CMD_MASK) == command;
}

Sleep sleep_of(Instruction next) {
  if (!is_futex(next, FUTEX_WAIT)) return {};
  return {reinterpret_cast<const uint32_t*>(next.arguments[0]), uint32_t(next.arguments[2])};
}

// Any system call but a lock's or an allocator's may wait for the other thread.
bool may_hang(Instruction next) {
  if (!next.is_system_call() || is_futex(next, FUTEX_WAIT) || is_futex(next, FUTEX_WAKE))
    return false;
  return next.call != SYS_mmap && next.call != SYS_mprotect && next.call != SYS_munmap;
}

// After each instruction, decides which thread goes on.
class Turns {
 public:
  explicit Turns(int most_steps)
      : most_steps_(most_steps), is_over_(!SingleStepper::is_possible()) {
    for (sem_t& turn : turns_) sem_init(&turn, 0, &turn == turns_ || is_over_);
  }
  Turns(const Turns&) = delete;
  ~Turns() {
    for (sem_t& turn : turns_) sem_destroy(&turn);
  }

  void begin(int thread) {
    // A turn passes several times faster within one core.
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(processor_, &one);
    sched_setaffinity(0, sizeof one, &one);
    stack_tops_[thread] = reinterpret_cast<intptr_t>(__builtin_frame_address(0));
    wait(thread);
    if (!is_over_) stepper_.begin();
  }

  void end() {
    is_over_ = true;
    for (sem_t& turn : turns_) sem_post(&turn);
  }

  int steps() const { return steps_; }

 private:
  // Less is further behind: deeper in calls, or else earlier in the code. The thread that is behind
  // goes first, so the two meet again after a branch that parted them.
  using Position = std::pair<intptr_t, intptr_t>;

  void wait(int thread) {
    while (sem_wait(&turns_[thread]) != 0) continue;
  }

  bool after_step(Instruction next) {
    if (is_over_ || ++steps_ > most_steps_ || may_hang(next)) return end(), false;
    const int mine = running_, other = 1 - mine;
    positions_[mine] = {next.stack - stack_tops_[mine], reinterpret_cast<intptr_t>(next.code)};
    sleeps_[mine] = sleep_of(next);
    const bool is_blocked = sleeps_[mine].would_block(), can_pass = !sleeps_[other].would_block();
    if (is_blocked && !can_pass) return end(), false;
    const bool is_ahead =
        std::exchange(other_is_due_, false) || positions_[other] < positions_[mine];
    if (can_pass && (is_blocked || is_ahead)) {
      running_ = other;
      sem_post(&turns_[other]);
      wait(mine);
    } else {
      other_is_due_ = positions_[other] == positions_[mine];
    }
    return !is_over_;
  }

  const SingleStepper stepper_{[this](Instruction next) { return after_step(next); }};
  const int most_steps_;
  std::atomic<bool> is_over_;
  const int processor_ = sched_getcpu();
  sem_t turns_[2];
  intptr_t stack_tops_[2] = {};
  Position positions_[2] = {{INTPTR_MIN, 0}, {INTPTR_MIN, 0}};
  Sleep sleeps_[2];
  int running_ = 0;
  int steps_ = 0;
  // The two were at one instruction, and only one has carried it out.
  bool other_is_due_ = false;
};

}  // namespace

int in_lockstep(int most_steps, const LockstepBody& body) {
  Turns turns(most_steps);
  std::exception_ptr errors[3];
  const auto run = [&](int thread) {
    try {
      body(thread, [&] { turns.begin(thread); });
    } catch (...) {
      errors[thread] = std::current_exception();
    }
    turns.end();
  };
  std::thread threads[2];
  try {
    for (int thread : {0, 1}) threads[thread] = std::thread(run, thread);
  } catch (...) {
    errors[2] = std::current_exception();
    turns.end();
  }
  for (std::thread& thread : threads) {
    if (thread.joinable()) thread.join();
  }
  for (const std::exception_ptr& error : errors) {
    if (error) std::rethrow_exception(error);
  }
  return turns.steps();
}

}  // namespace opwright::detail
