// The mode in which `check_op` runs kernels, to make their hidden mistakes show.
#pragma once

#include <string>
#include <vector>

#include "core/inspection/guarded_buffer.h"
#include "opwright/detail/thread_state.h"
#include "opwright/tensor.h"
#include "opwright/vectorized.h"

namespace opwright::detail {

// `stepped` is `forwards`, but slow enough to see whether each part takes a lock.
enum class PartOrder { forwards, backwards, stepped, lockstep };

struct Conditions {
  Poison poison = Poison::nan;
  GuardedEdge edge = GuardedEdge::end;
  // It takes system calls for each input of each kernel.
  bool protects_inputs = false;
  // How many parts parallel_for makes, however short the loop. It stands for the thread count.
  int parts = 1;
  PartOrder order = PartOrder::forwards;
  VectorLevel vector_level = widest_vector_level;
  bool guards = true;
};

// While one lives, its thread's tensors are poisoned and guarded, and its loops follow
// `conditions`.
class Inspection {
 public:
  explicit Inspection(const Conditions& conditions);
  Inspection(const Inspection&) = delete;
  ~Inspection();

  // The innermost on this thread, or null.
  static Inspection* current() {
    return process_mode() & kInspectingSomewhere ? on_this_thread() : nullptr;
  }

  const Conditions& conditions() const { return conditions_; }
  // Null if no more can be guarded.
  Ref<Storage> allocate(const Shape& shape, DType dtype, size_t bytes) const;
  void report(std::string fault);
  // Two parts have updated one element. `stepped` tells whether they may.
  void suspect_race() { suspects_race_ = true; }
  bool suspects_race() const { return suspects_race_; }
  // What has gone wrong so far.
  const std::vector<std::string>& faults();

 private:
  static Inspection* on_this_thread();

  const Conditions conditions_;
  const GuardHandler handler_;
  Inspection* outer_;
  std::vector<std::string> faults_;
  bool suspects_race_ = false;
};

}  // namespace opwright::detail
