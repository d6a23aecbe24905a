// What one thread's calls depend on, besides their arguments.
#pragma once

#include <cstdint>

namespace opwright::detail {

// The bits of the mode word.
enum Mode : uint32_t {
  kNoGrad = 1 << 0,
  kCompositeGradients = 1 << 1,
  kNoFallback = 1 << 2,
  kAutocastFloat16 = 1 << 3,
  kAutocastBFloat16 = 1 << 4,
  kTracing = 1 << 5,
  kCheckFinite = 1 << 6,
  kProfiling = 1 << 7,
  kCheckpointing = 1 << 14,
  kWatchingReads = 1 << 15,
  // These hold for the whole process.
  kSharding = 1 << 8,
  kLogging = 1 << 9,
  kProfilingSomewhere = 1 << 10,
  kInspectingSomewhere = 1 << 11,
};

inline constexpr Mode kAutocast = Mode(kAutocastFloat16 | kAutocastBFloat16);
// Under these, each kernel has a Call that says when it starts and ends.
inline constexpr Mode kWatchesKernels = Mode(kLogging | kProfilingSomewhere | kInspectingSomewhere);

struct ThreadState {
  uint32_t mode;
  bool holds_host_lock;
  // The modes have seen the next eager call already.
  bool passes_once;
};

ThreadState& thread_state() noexcept;

extern uint32_t process_mode_word;
inline uint32_t process_mode() { return __atomic_load_n(&process_mode_word, __ATOMIC_RELAXED); }
void set_process_mode(Mode mode, bool on);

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
  void (*warn)(const char* message);
  // In a catch block: whether the exception is the interpreter's, and so must stay as it is.
  bool (*owns_exception)();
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
