#include "core/inspection/inspection.h"

#include <algorithm>
#include <mutex>
#include <utility>

#include "core/inspection/kernel_watch.h"

namespace opwright::detail {
namespace {

// The first few tell the story, and the rest follow from them.
constexpr size_t kMostFaults = 3;

thread_local Inspection* innermost = nullptr;

void count_inspections(int change) {
  static std::mutex mutex;
  static int count = 0;
  const std::lock_guard lock(mutex);
  count += change;
  set_process_mode(kInspectingSomewhere, count > 0);
  __atomic_store_n(&vector_level_varies, count > 0, __ATOMIC_RELAXED);
}

void release(Storage& dead) {
  GuardedBuffer& buffer = *GuardedBuffer::holding(dead.data);
  report_strays(buffer);
  buffer.release();
}

}  // namespace

bool vector_level_varies = false;

VectorLevel vector_level_of_this_thread() {
  return innermost ? innermost->conditions().vector_level : widest_vector_level;
}

Inspection::Inspection(const Conditions& conditions)
    : conditions_(conditions), outer_(std::exchange(innermost, this)) {
  count_inspections(1);
}

Inspection::~Inspection() {
  innermost = outer_;
  count_inspections(-1);
}

Inspection* Inspection::on_this_thread() { return innermost; }

Ref<Storage> Inspection::allocate(const Shape& shape, DType dtype, size_t bytes) const {
  if (!conditions_.guards) return {};
  Ref<Storage> storage(new Storage);
  GuardedBuffer* buffer =
      GuardedBuffer::take(shape, dtype, bytes, conditions_.edge, conditions_.poison);
  if (!buffer) return {};
  storage->data = buffer->data();
  storage->bytes = bytes;
  storage->release_data = release;
  if (KernelWatch* watch = KernelWatch::current()) watch->add_temporary(*buffer);
  return storage;
}

void Inspection::report(std::string fault) {
  const bool is_new = std::find(faults_.begin(), faults_.end(), fault) == faults_.end();
  if (is_new && faults_.size() < kMostFaults) faults_.push_back(std::move(fault));
}

const std::vector<std::string>& Inspection::faults() {
  for (GuardedBuffer* buffer : GuardedBuffer::with_strays()) report_strays(*buffer);
  return faults_;
}

}  // namespace opwright::detail
