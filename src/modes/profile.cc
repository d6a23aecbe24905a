#include "modes/profile.h"

#include <pthread.h>

#include <algorithm>

#include "core/allocator.h"
#include "modes/dispatch.h"

namespace opwright::detail {
namespace {

// A call that is being profiled. Every stopwatch is one.
struct OpenEvent : Stopwatch {
  ProfileEvent event;
  OpenEvent* parent;
  int64_t parents_bytes;
};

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

std::vector<std::vector<TensorForm>> forms_of(const TensorLists& lists) {
  std::vector<std::vector<TensorForm>> forms;
  for (const TensorList& list : lists) {
    forms.emplace_back();
    for (const Tensor& tensor : list) forms.back().push_back({tensor.shape(), tensor.dtype()});
  }
  return forms;
}

void close(OpenEvent& open, int64_t end) {
  stopwatch = open.parent;
  open.event.stages = open.stages;
  open.event.bytes = std::exchange(bytes_allocated(), open.parents_bytes);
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

TensorLists profile(const Invocation& call) {
  OpenEvent open{{}, {call.op, forms_of(call.inputs), {}, call.attributes}};
  open.parent = static_cast<OpenEvent*>(stopwatch);
  ProfileEvent& event = open.event;
  event.thread = reinterpret_cast<uintptr_t>((void*)pthread_self());
  event.depth = open.parent ? open.parent->event.depth + 1 : 0;
  event.start = now_with_devices_idle();
  open.parents_bytes = std::exchange(bytes_allocated(), 0);
  stopwatch = &open;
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

}  // namespace opwright::detail
