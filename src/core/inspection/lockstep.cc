#include "core/inspection/lockstep.h"

#include <sched.h>
#include <semaphore.h>
#include <signal.h>
#include <ucontext.h>

#include <atomic>
#include <cerrno>
#include <cstdint>
#include <exception>
#include <fstream>
#include <mutex>
#include <string>
#include <thread>
#include <utility>

namespace opwright::detail {
namespace {

#if defined(__x86_64__) && defined(__linux__)

constexpr int kMostSteps = 4000;
constexpr greg_t kTrapFlag = 0x100;

// It would take the traps for its own.
bool has_debugger() {
  std::ifstream status("/proc/self/status");
  std::string word;
  while (status >> word && word != "TracerPid:") continue;
  return status >> word && word != "0";
}

// The processor traps after each instruction, and the handler decides which thread goes on.
class Stepper {
 public:
  Stepper() : is_over_(has_debugger()) {
    for (sem_t& turn : turns_) sem_init(&turn, 0, &turn == turns_ || is_over_);
    active_ = this;
    struct sigaction action{};
    action.sa_sigaction = [](int, siginfo_t*, void* context) {
      const int error = errno;
      active_->after_step(static_cast<ucontext_t*>(context)->uc_mcontext.gregs);
      errno = error;
    };
    action.sa_flags = SA_SIGINFO;
    sigaction(SIGTRAP, &action, &earlier_action_);
  }
  Stepper(const Stepper&) = delete;
  ~Stepper() {
    sigaction(SIGTRAP, &earlier_action_, nullptr);
    for (sem_t& turn : turns_) sem_destroy(&turn);
  }

  void begin(int thread) {
    // A turn passes several times faster within one core.
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(processor_, &one);
    sched_setaffinity(0, sizeof one, &one);
    sigset_t trap;
    sigemptyset(&trap);
    sigaddset(&trap, SIGTRAP);
    pthread_sigmask(SIG_UNBLOCK, &trap, nullptr);
    stack_tops_[thread] = reinterpret_cast<greg_t>(__builtin_frame_address(0));
    wait(thread);
    if (is_over_) return;
    // Past the 128 bytes below the stack that the compiler may be using.
    asm volatile("lea -128(%%rsp), %%rsp; pushfq; orq %0, (%%rsp); popfq; lea 128(%%rsp), %%rsp"
                 :
                 : "i"(kTrapFlag)
                 : "memory", "cc");
  }

  void end() {
    is_over_ = true;
    for (sem_t& turn : turns_) sem_post(&turn);
  }

 private:
  // Less is further behind: deeper in calls, or else earlier in the code. The thread that is behind
  // goes first, so the two meet again after a branch that parted them.
  using Position = std::pair<greg_t, greg_t>;

  void wait(int thread) {
    while (sem_wait(&turns_[thread]) != 0) continue;
  }

  void after_step(greg_t* registers) {
    const auto* next = reinterpret_cast<const unsigned char*>(registers[REG_RIP]);
    // A system call may wait for the other thread.
    if (is_over_ || ++steps_ > kMostSteps || (next[0] == 0x0f && next[1] == 0x05)) {
      end();
    } else {
      const int mine = running_, other = 1 - mine;
      positions_[mine] = {registers[REG_RSP] - stack_tops_[mine], registers[REG_RIP]};
      if (std::exchange(other_is_due_, false) || positions_[other] < positions_[mine]) {
        running_ = other;
        sem_post(&turns_[other]);
        wait(mine);
      } else {
        other_is_due_ = positions_[other] == positions_[mine];
      }
    }
    if (is_over_) registers[REG_EFL] &= ~kTrapFlag;
  }

  static inline Stepper* active_ = nullptr;

  std::atomic<bool> is_over_;
  const int processor_ = sched_getcpu();
  struct sigaction earlier_action_;
  sem_t turns_[2];
  greg_t stack_tops_[2] = {};
  Position positions_[2] = {{INT64_MIN, 0}, {INT64_MIN, 0}};
  int running_ = 0;
  int steps_ = 0;
  // The two were at one instruction, and only one has carried it out.
  bool other_is_due_ = false;
};

#else

struct Stepper {
  void begin(int) {}
  void end() {}
};

#endif

}  // namespace

void in_lockstep(const LockstepBody& body) {
  // The process has one handler of traps.
  static std::mutex mutex;
  const std::lock_guard lock(mutex);
  Stepper stepper;
  std::exception_ptr errors[2];
  const auto run = [&](int thread) {
    try {
      body(thread, [&] { stepper.begin(thread); });
    } catch (...) {
      errors[thread] = std::current_exception();
    }
    stepper.end();
  };
  std::thread threads[2];
  try {
    for (int thread : {0, 1}) threads[thread] = std::thread(run, thread);
  } catch (...) {
    errors[1] = std::current_exception();
    stepper.end();
  }
  for (std::thread& thread : threads) {
    if (thread.joinable()) thread.join();
  }
  for (const std::exception_ptr& error : errors) {
    if (error) std::rethrow_exception(error);
  }
}

}  // namespace opwright::detail
