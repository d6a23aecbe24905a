#include "core/inspection/single_step.h"

#include <atomic>
#include <cerrno>
#include <fstream>
#include <string>
#include <string_view>
#include <utility>

#if defined(__x86_64__) && defined(__linux__)
#define OPWRIGHT_CAN_STEP 1
#include <ucontext.h>
#endif

namespace opwright::detail {
namespace {

constexpr int kMostSteps = 100000;
[[maybe_unused]] constexpr int kTrapFlag = 0x100;

std::mutex stepper_mutex;
const std::function<bool(Instruction)>* listener = nullptr;

void on_trap(int, siginfo_t*, [[maybe_unused]] void* context) {
#ifdef OPWRIGHT_CAN_STEP
  const int error = errno;
  greg_t* registers = static_cast<ucontext_t*>(context)->uc_mcontext.gregs;
  const Instruction next{reinterpret_cast<const unsigned char*>(registers[REG_RIP]),
                         registers[REG_RSP],
                         registers[REG_RAX],
                         {registers[REG_RDI], registers[REG_RSI], registers[REG_RDX]}};
  if (!(*listener)(next)) registers[REG_EFL] &= ~kTrapFlag;
  errno = error;
#endif
}

// Every lock and atomic update has a `lock` prefix, an exchange with memory or a system call.
bool synchronizes(Instruction next) {
  constexpr std::string_view kOtherPrefixes = "\x26\x2e\x36\x3e\x64\x65\x66\x67\xf2\xf3";
  const unsigned char* code = next.code;
  while (kOtherPrefixes.find(char(*code)) != kOtherPrefixes.npos || *code >> 4 == 4) ++code;
  const bool exchanges =
      ((code[0] | 1) == 0x87 && code[1] < 0xc0) || (code[0] == 0x0f && (code[1] | 1) == 0xb1);
  return code[0] == 0xf0 || exchanges || next.is_system_call();
}

}  // namespace

SingleStepper::SingleStepper(std::function<bool(Instruction)> after_step)
    : lock_(stepper_mutex), after_step_(std::move(after_step)) {
  listener = &after_step_;
  struct sigaction action{};
  action.sa_sigaction = on_trap;
  action.sa_flags = SA_SIGINFO;
  sigaction(SIGTRAP, &action, &earlier_action_);
}

SingleStepper::~SingleStepper() { sigaction(SIGTRAP, &earlier_action_, nullptr); }

bool SingleStepper::is_possible() {
#ifdef OPWRIGHT_CAN_STEP
  std::ifstream status("/proc/self/status");
  std::string word;
  while (status >> word && word != "TracerPid:") continue;
  return status >> word && word == "0";
#else
  return false;
#endif
}

void SingleStepper::begin() const {
#ifdef OPWRIGHT_CAN_STEP
  sigset_t trap;
  sigemptyset(&trap);
  sigaddset(&trap, SIGTRAP);
  pthread_sigmask(SIG_UNBLOCK, &trap, nullptr);
  // Past the 128 bytes below the stack that the compiler may be using.
  asm volatile("lea -128(%%rsp), %%rsp; pushfq; orq %0, (%%rsp); popfq; lea 128(%%rsp), %%rsp"
               :
               : "i"(kTrapFlag)
               : "memory", "cc");
#endif
}

bool runs_unsynchronized(const std::function<void()>& body) {
  if (!SingleStepper::is_possible()) return body(), false;
  // Only a trap that comes after the end shows that every instruction was seen.
  std::atomic<bool> has_ended = false, saw_all = false;
  int steps = 0;
  const SingleStepper stepper([&](Instruction next) {
    saw_all = has_ended.load();
    return !has_ended && ++steps < kMostSteps && !synchronizes(next);
  });
  stepper.begin();
  try {
    body();
  } catch (...) {
    has_ended.store(true, std::memory_order_release);
    throw;
  }
  has_ended.store(true, std::memory_order_release);
  return saw_all;
}

}  // namespace opwright::detail
