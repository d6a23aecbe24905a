// A tensor that is used many times gets many gradients. A running sum of them in its own dtype
// would lose more of each as it grew, so each short run of them is added to a total in a wider one.
#pragma once

#include <map>

#include "autograd/leaf.h"
#include "call/primitives.h"

namespace opwright::detail {

class WideSums {
 public:
  // Whether a sum of this many terms should take no more.
  static bool is_full(DType dtype, uint32_t terms) {
    return is_16bit(dtype) ? terms >= 2 : dtype == DType::float32 && terms >= 128;
  }

  bool empty() const { return totals_.empty(); }

  // Null if the slot has none yet.
  Tensor* find(uint32_t slot) {
    const auto found = totals_.find(slot);
    return found == totals_.end() ? nullptr : &found->second;
  }

  [[gnu::noinline]] void add(uint32_t slot, const Tensor& run) {
    Tensor wide = primitives.cast(run, is_16bit(run.dtype()) ? DType::float32 : DType::float64);
    Tensor& total = totals_[slot];
    total = total ? add_gradients(std::move(total), wide) : std::move(wide);
  }

  // Turns a slot's last run into the sum of them all.
  [[gnu::noinline]] void finish(uint32_t slot, Tensor* last_run) {
    if (!totals_.count(slot)) return;
    add(slot, *last_run);
    *last_run = primitives.cast(totals_.extract(slot).mapped(), last_run->dtype());
  }

 private:
  std::map<uint32_t, Tensor> totals_;
};

}  // namespace opwright::detail
