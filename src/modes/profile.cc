#include "modes/profile.h"

#include <pthread.h>

#include <algorithm>
#include <chrono>

#include "core/backends.h"
#include "modes/dispatch.h"
#include "opwright/detail/call.h"

namespace opwright::detail {
namespace {

// The innermost call that is being profiled.
struct OpenEvent {
  ProfileEvent event;
  OpenEvent* parent;
  int64_t stage_start = 0;
  // The call whose kernel is running. Calls that the kernel makes are part of its time.
  const Call* computing = nullptr;
};

thread_local OpenEvent* open_event = nullptr;

std::vector<std::shared_ptr<Profile>>& active_profiles() {
  static thread_local std::vector<std::shared_ptr<Profile>> profiles;
  return profiles;
}

void count_active(int change) {
  static std::mutex mutex;
  static int count = 0;
  const std::lock_guard lock(mutex);
  count += change;
  set_process_mode(kProfilingSomewhere, count > 0);
}

int64_t now() {
  return std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count();
}

int64_t now_with_devices_idle() {
  synchronize_devices();
  return now();
}

std::vector<std::vector<TensorForm>> forms_of(const TensorLists& lists) {
  std::vector<std::vector<TensorForm>> forms;
  for (const TensorList& list : lists) {
    forms.emplace_back();
    for (const Tensor& tensor : list) forms.back().push_back({tensor.shape(), tensor.dtype()});
  }
  return forms;
}

void close(OpenEvent& open, int64_t end) {
  open_event = open.parent;
  open.event.total = end - open.event.start;
  if (open.parent) open.parent->event.inside += open.event.total;
  for (const auto& each : active_profiles()) each->add(open.event);
}

}  // namespace

void Profile::start() {
  active_profiles().push_back(shared_from_this());
  thread_state().mode |= kProfiling;
  count_active(1);
}

void Profile::stop() {
  auto& active = active_profiles();
  const auto found = std::find(active.begin(), active.end(), shared_from_this());
  if (found == active.end()) throw RuntimeError("profile: it is not running on this thread");
  active.erase(found);
  if (active.empty()) thread_state().mode &= ~kProfiling;
  count_active(-1);
}

void Profile::add(const ProfileEvent& event) {
  const std::lock_guard lock(mutex_);
  events_.push_back(event);
}

std::vector<ProfileEvent> Profile::events() const {
  const std::lock_guard lock(mutex_);
  return events_;
}

void count_allocation(size_t bytes) {
  if (open_event) open_event->event.bytes += bytes;
}

TensorLists profile(const Invocation& call) {
  OpenEvent open{{call.op, forms_of(call.inputs), {}, call.attributes}, open_event};
  ProfileEvent& event = open.event;
  event.thread = reinterpret_cast<uintptr_t>((void*)pthread_self());
  event.depth = open.parent ? open.parent->event.depth + 1 : 0;
  event.start = now_with_devices_idle();
  open_event = &open;
  TensorLists outputs;
  int64_t end;
  try {
    outputs = call.call_past_modes();
    end = now_with_devices_idle();
    event.outputs = forms_of(outputs);
  } catch (...) {
    close(open, now());
    throw;
  }
  close(open, end);
  return outputs;
}

void Call::report(Stage stage) const {
  if (stage == Stage::computing && (process_mode() & kLogging)) log(false);
  OpenEvent* open = open_event;
  if (!open || (open->computing && open->computing != this)) return;
  ProfileEvent& event = open->event;
  switch (stage) {
    case Stage::inferring:
      open->stage_start = now();
      break;
    case Stage::preparing:
      event.infer_meta += now() - open->stage_start;
      break;
    case Stage::computing:
      event.dtype = dtype_;
      event.place = home_;
      event.fell_back |= place_ != home_ && !op_.outputs[0].has(kView);
      open->computing = this;
      open->stage_start = now_with_devices_idle();
      break;
    case Stage::finishing:
      if (std::exchange(open->computing, nullptr)) {
        event.kernel += now_with_devices_idle() - open->stage_start;
      }
  }
}

}  // namespace opwright::detail
