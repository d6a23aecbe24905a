// What one thread's calls depend on, besides their arguments.
#pragma once

#include <cstdint>

namespace opwright::detail {

// The bits of the mode word.
enum Mode : uint32_t {
  kNoGrad = 1 << 0,
  kCompositeGradients = 1 << 1,
};

struct ThreadState {
  uint32_t mode;
  bool holds_host_lock;
};

ThreadState& thread_state() noexcept;

// Turns one mode on or off for a scope.
class ModeGuard {
 public:
  ModeGuard(Mode mode, bool on) : word_(thread_state().mode), before_(word_) {
    word_ = on ? word_ | mode : word_ & ~mode;
  }
  ModeGuard(const ModeGuard&) = delete;
  ~ModeGuard() { word_ = before_; }

 private:
  uint32_t& word_;
  uint32_t before_;
};

// How the runtime cooperates with an interpreter that it does not link. All null without one.
struct Host {
  void* (*unlock)();
  void (*lock)(void* token);
  void (*check_interrupt)();
};

extern Host host;

// Says for a scope whether long kernels may let go of the interpreter's lock.
class HostLockScope {
 public:
  explicit HostLockScope(bool held) : held_(thread_state().holds_host_lock), before_(held_) {
    held_ = held;
  }
  HostLockScope(const HostLockScope&) = delete;
  ~HostLockScope() { held_ = before_; }

 private:
  bool& held_;
  bool before_;
};

}  // namespace opwright::detail
