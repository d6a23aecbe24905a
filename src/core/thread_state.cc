#include "opwright/detail/thread_state.h"

namespace opwright::detail {

Host host{};
uint32_t process_mode_word = 0;

ThreadState& thread_state() noexcept {
  static thread_local ThreadState state{};
  return state;
}

void set_process_mode(Mode mode, bool on) {
  if (on) {
    __atomic_fetch_or(&process_mode_word, mode, __ATOMIC_RELAXED);
  } else {
    __atomic_fetch_and(&process_mode_word, ~mode, __ATOMIC_RELAXED);
  }
}

}  // namespace opwright::detail
