#include "opwright/detail/thread_state.h"

namespace opwright::detail {

Host host{};

ThreadState& thread_state() noexcept {
  static thread_local ThreadState state{};
  return state;
}

}  // namespace opwright::detail
