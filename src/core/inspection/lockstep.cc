#include "core/inspection/lockstep.h"

#include <sched.h>
#include <semaphore.h>

#include <atomic>
#include <exception>
#include <thread>
#include <utility>

#include "core/inspection/single_step.h"

namespace opwright::detail {
namespace {

constexpr int kMostSteps = 8000;

// After each instruction, decides which thread goes on.
class Turns {
 public:
  Turns() : is_over_(!SingleStepper::is_possible()) {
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

 private:
  // Less is further behind: deeper in calls, or else earlier in the code. The thread that is behind
  // goes first, so the two meet again after a branch that parted them.
  using Position = std::pair<intptr_t, intptr_t>;

  void wait(int thread) {
    while (sem_wait(&turns_[thread]) != 0) continue;
  }

  bool after_step(Instruction next) {
    // A system call may wait for the other thread.
    if (is_over_ || ++steps_ > kMostSteps || next.is_system_call()) return end(), false;
    const int mine = running_, other = 1 - mine;
    positions_[mine] = {next.stack - stack_tops_[mine], reinterpret_cast<intptr_t>(next.code)};
    if (std::exchange(other_is_due_, false) || positions_[other] < positions_[mine]) {
      running_ = other;
      sem_post(&turns_[other]);
      wait(mine);
    } else {
      other_is_due_ = positions_[other] == positions_[mine];
    }
    return !is_over_;
  }

  const SingleStepper stepper_{[this](Instruction next) { return after_step(next); }};
  std::atomic<bool> is_over_;
  const int processor_ = sched_getcpu();
  sem_t turns_[2];
  intptr_t stack_tops_[2] = {};
  Position positions_[2] = {{INTPTR_MIN, 0}, {INTPTR_MIN, 0}};
  int running_ = 0;
  int steps_ = 0;
  // The two were at one instruction, and only one has carried it out.
  bool other_is_due_ = false;
};

}  // namespace

void in_lockstep(const LockstepBody& body) {
  Turns turns;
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
}

}  // namespace opwright::detail
