// One launch for many members of a list, as each launch costs more than a small member's work.
#pragma once

#include <string>

#include "opwright/detail/cuda/runtime.h"

namespace opwright::detail::cuda {

// While one lives, its thread's elementwise calls wait in it for others like them. They must not
// depend on each other, and their tensors must outlive `launch`.
class Batch {
 public:
  Batch();
  Batch(const Batch&) = delete;
  ~Batch();

  static Batch* current();

  void add(Place place, const ElementwiseKernel& kernel, const Elementwise& member);
  void launch();

 private:
  struct Group {
    Place place;
    decltype(ElementwiseKernel::launch) launch;
    std::vector<std::max_align_t> element;
    Elementwise work;
  };

  Batch* const before_;
  std::vector<Group> groups_;
};

}  // namespace opwright::detail::cuda
