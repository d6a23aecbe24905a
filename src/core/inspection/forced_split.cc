#include "core/inspection/forced_split.h"

#include <algorithm>
#include <utility>

#include "core/inspection/kernel_watch.h"
#include "core/inspection/lockstep.h"
#include "core/inspection/part_writes.h"
#include "core/inspection/single_step.h"
#include "opwright/errors.h"

namespace opwright::detail {
namespace {

// Lockstep takes microseconds for each instruction, so it gets the start of a kernel's first loops.
constexpr int kStepsInLockstep = 6000;
constexpr int64_t kItemsInLockstep = 2;

void run_in_turn(Inspection& inspection, int64_t count, RangeFunction function,
                 const void* closure) {
  const KernelWatch* watch = KernelWatch::current();
  std::vector<PartWrites> writes;
  for (GuardedBuffer* buffer : watch ? watch->writable() : std::vector<GuardedBuffer*>()) {
    writes.emplace_back(*buffer);
  }
  const PartOrder order = inspection.conditions().order;
  const int64_t parts = std::min<int64_t>(inspection.conditions().parts, count);
  const auto start = [&](int64_t part) {
    return count / parts * part + std::min(part, count % parts);
  };
  bool has_reported = false;
  for (int64_t turn = 0; turn < parts; ++turn) {
    const int64_t part = order == PartOrder::backwards ? parts - 1 - turn : turn;
    const auto run = [&] { function(closure, start(part), start(part + 1)); };
    bool has_no_lock = false;
    if (order == PartOrder::stepped && turn > 0 && !has_reported) {
      has_no_lock = runs_unsynchronized(run);
    } else {
      run();
    }
    for (PartWrites& each : writes) {
      const Overlaps overlaps = each.after_part();
      if (overlaps.updated) inspection.suspect_race();
      const char* clash = overlaps.fresh ? overlaps.fresh
                          : has_no_lock  ? overlaps.updated
                                         : nullptr;
      if (!clash || std::exchange(has_reported, true)) continue;
      inspection.report(join(watch->op().name, " writes to ", watch->describe(each.buffer(), clash),
                             ", in the part [", start(part), ", ", start(part + 1),
                             ") and in another", overlaps.fresh ? "" : ", with no lock: a race"));
    }
  }
  for (const PartWrites& each : writes) each.after_loop();
}

void run_two_at_once(Conditions conditions, int& steps_taken, int64_t count, RangeFunction function,
                     const void* closure) {
  const int64_t length = std::min(count / 2, kItemsInLockstep);
  // Filling a guarded buffer would use up the steps.
  conditions.guards = false;
  steps_taken += in_lockstep(kStepsInLockstep - steps_taken,
                             [&](int thread, const std::function<void()>& begin_stepping) {
                               const Inspection as_the_caller(conditions);
                               const OnThisThread alone;
                               // A thread's first allocations take many steps.
                               for (int64_t size : {1, 1024}) Tensor::empty({size}, DType::uint8);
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
  if (watch && !watch->op().has(kFormula) && watch->steps_taken() < kStepsInLockstep) {
    return run_two_at_once(conditions, watch->steps_taken(), count, function, closure);
  }
  function(closure, 0, count);
}

}  // namespace opwright::detail
