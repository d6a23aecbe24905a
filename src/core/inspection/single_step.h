// Running code one instruction at a time, which only x86-64 Linux lets a process do to itself.
#pragma once

#include <signal.h>

#include <cstdint>
#include <functional>
#include <mutex>

namespace opwright::detail {

// The one that a thread is about to carry out.
struct Instruction {
  bool is_system_call() const { return code[0] == 0x0f && code[1] == 0x05; }

  const unsigned char* code;
  intptr_t stack;
  // For a system call: its number, and its first arguments.
  intptr_t call;
  intptr_t arguments[3];
};

// While one lives, it hears of each step of the threads that have called `begin`.
class SingleStepper {
 public:
  // It is called in a signal handler, and says whether that thread is to go on in steps.
  explicit SingleStepper(std::function<bool(Instruction)> after_step);
  SingleStepper(const SingleStepper&) = delete;
  ~SingleStepper();

  // False on other machines, and under a debugger, which would take the traps for its own.
  static bool is_possible();
  void begin() const;

 private:
  // The process has one handler of traps.
  const std::lock_guard<std::mutex> lock_;
  const std::function<bool(Instruction)> after_step_;
  struct sigaction earlier_action_;
};

// Runs `body`, and tells whether it is sure to have used no lock and no atomic update.
bool runs_unsynchronized(const std::function<void()>& body);

}  // namespace opwright::detail
