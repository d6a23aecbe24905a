// Threads for CPU kernels.
#pragma once

#include <cstdint>

namespace opwright {

// Starts as OPWRIGHT_NUM_THREADS, else OMP_NUM_THREADS, else the processors that it may use.
int get_num_threads();
void set_num_threads(int count);

namespace detail {
using RangeFunction = void (*)(const void* closure, int64_t begin, int64_t end);
void run_in_parallel(int64_t count, int64_t grain, RangeFunction function, const void* closure);

// Within its scope, parallel_for does not cut a loop.
class OnThisThread {
 public:
  OnThisThread();
  OnThisThread(const OnThisThread&) = delete;
  ~OnThisThread();

 private:
  bool was_;
};
}  // namespace detail

// Calls body(begin, end) on ranges that cover [0, count), at most one for each thread. `grain` is
// the shortest that is worth a thread. `check_op` makes shorter ones, unless `grain` is `count`.
// The ranges depend only on the arguments and the thread count. An exception reaches the caller.
template <typename Body>
void parallel_for(int64_t count, int64_t grain, const Body& body) {
  if (count <= 0) return;
  detail::run_in_parallel(
      count, grain,
      [](const void* closure, int64_t begin, int64_t end) {
        (*static_cast<const Body*>(closure))(begin, end);
      },
      &body);
}

// The grain that makes a thread worth starting, for items of this many elements each.
constexpr int64_t grain_for(int64_t elements_per_item) {
  constexpr int64_t kElementsPerThread = 32768;
  return kElementsPerThread / (elements_per_item > 0 ? elements_per_item : 1) + 1;
}

}  // namespace opwright
