#include "core/inspection/forced_split.h"

#include <algorithm>
#include <cstring>

#include "core/inspection/kernel_watch.h"
#include "core/inspection/lockstep.h"
#include "opwright/errors.h"

namespace opwright::detail {
namespace {

// Lockstep takes microseconds for each instruction, so it gets the start of a kernel's first loops.
constexpr int kLoopsInLockstep = 8;
constexpr int64_t kItemsInLockstep = 2;

// Hides what each part has written from the later ones, which on threads could not rely on it. Only
// elements that were still poison count, so adding to a zeroed total under a lock is left alone.
class HiddenWrites {
 public:
  explicit HiddenWrites(GuardedBuffer& buffer)
      : buffer_(buffer), generation_(buffer.generation()), item_(size_of(buffer.dtype())) {
    for (size_t at = 0; at < buffer.bytes(); at += item_) {
      if (is_poison(at)) elements_.push_back({at});
    }
  }

  // Gives an element that an earlier part has written too, or null.
  const char* hide() {
    const char* clash = nullptr;
    const uint64_t poison = buffer_.poison();
    for (Element& each : elements_) {
      if (is_released() || is_poison(each.at)) continue;
      char* address = buffer_.data() + each.at;
      if (each.is_written && !clash) clash = address;
      each.is_written = true;
      std::memcpy(&each.value, address, item_);
      std::memcpy(address, &poison, item_);
    }
    return clash;
  }

  void reveal() const {
    for (const Element& each : elements_) {
      if (each.is_written && !is_released())
        std::memcpy(buffer_.data() + each.at, &each.value, item_);
    }
  }

  const GuardedBuffer& buffer() const { return buffer_; }

 private:
  struct Element {
    size_t at;
    bool is_written = false;
    uint64_t value = 0;
  };

  bool is_released() const { return buffer_.generation() != generation_; }
  bool is_poison(size_t at) const {
    const uint64_t poison = buffer_.poison();
    return std::memcmp(buffer_.data() + at, &poison, item_) == 0;
  }

  GuardedBuffer& buffer_;
  uint64_t generation_;
  size_t item_;
  std::vector<Element> elements_;
};

void run_in_turn(Inspection& inspection, int64_t count, RangeFunction function,
                 const void* closure) {
  const KernelWatch* watch = KernelWatch::current();
  std::vector<HiddenWrites> hidden;
  for (GuardedBuffer* buffer : watch ? watch->writable() : std::vector<GuardedBuffer*>()) {
    // A bool's poison is a value like any other.
    if (buffer->dtype() != DType::boolean) hidden.emplace_back(*buffer);
  }
  const Conditions& conditions = inspection.conditions();
  const int64_t parts = std::min<int64_t>(conditions.parts, count);
  const auto start = [&](int64_t part) {
    return count / parts * part + std::min(part, count % parts);
  };
  bool has_clashed = false;
  for (int64_t turn = 0; turn < parts; ++turn) {
    const int64_t part = conditions.order == PartOrder::backwards ? parts - 1 - turn : turn;
    function(closure, start(part), start(part + 1));
    for (HiddenWrites& each : hidden) {
      const char* clash = each.hide();
      if (!clash || std::exchange(has_clashed, true)) continue;
      inspection.report(join(watch->op().name, " writes to ", watch->describe(each.buffer(), clash),
                             ", in the part [", start(part), ", ", start(part + 1),
                             ") and in another"));
    }
  }
  for (const HiddenWrites& each : hidden) each.reveal();
}

void run_two_at_once(const Conditions& conditions, int64_t count, RangeFunction function,
                     const void* closure) {
  const int64_t length = std::min(count / 2, kItemsInLockstep);
  in_lockstep([&](int thread, const std::function<void()>& begin_stepping) {
    const Inspection as_the_caller(conditions);
    const OnThisThread alone;
    begin_stepping();
    function(closure, thread * length, (thread + 1) * length);
  });
  if (2 * length < count) function(closure, 2 * length, count);
}

}  // namespace

void run_split(Inspection& inspection, int64_t count, RangeFunction function, const void* closure) {
  const OnThisThread alone;
  const Conditions& conditions = inspection.conditions();
  if (conditions.order != PartOrder::lockstep) {
    return run_in_turn(inspection, count, function, closure);
  }
  // A formula's loops are the runtime's own.
  KernelWatch* watch = KernelWatch::current();
  if (watch && !watch->op().has(kFormula) && watch->count_loop() < kLoopsInLockstep) {
    return run_two_at_once(conditions, count, function, closure);
  }
  function(closure, 0, count);
}

}  // namespace opwright::detail
