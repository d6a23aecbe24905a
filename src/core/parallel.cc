// The thread count, the vector width, and the one place that uses OpenMP.
#include "opwright/parallel.h"

#include <pthread.h>

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <exception>
#include <string_view>

#include "opwright/errors.h"
#include "opwright/vectorized.h"

#ifdef _OPENMP
#include <omp.h>
#endif

namespace opwright {
namespace {

constexpr int kMaxThreads = 1024;

int starting_thread_count() {
  if (const char* text = std::getenv("OPWRIGHT_NUM_THREADS")) {
    const long count = std::strtol(text, nullptr, 10);
    if (count >= 1 && count <= kMaxThreads) return static_cast<int>(count);
  }
#ifdef _OPENMP
  return std::min(omp_get_num_procs(), kMaxThreads);
#else
  return 1;
#endif
}

// Our own count, because other libraries in the process share OpenMP's.
std::atomic<int> thread_count{starting_thread_count()};

#ifdef _OPENMP
// A forked child would otherwise wait for worker threads that it does not have.
[[maybe_unused]] const int fork_handler =
    pthread_atfork([] { omp_pause_resource_all(omp_pause_soft); }, nullptr, nullptr);
#endif

detail::VectorLevel detect_vector_level() {
  using detail::VectorLevel;
#if defined(__x86_64__)
  const char* text = std::getenv("OPWRIGHT_CPU");
  const std::string_view limit = text ? text : "";
  __builtin_cpu_init();
  const bool avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
                    __builtin_cpu_supports("bmi2");
  const bool avx512 = __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512vl") &&
                      __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq");
  if (avx2 && limit != "baseline") {
    return avx512 && limit != "avx2" ? VectorLevel::avx512 : VectorLevel::avx2;
  }
#endif
  return VectorLevel::baseline;
}

}  // namespace

const detail::VectorLevel detail::vector_level = detect_vector_level();

int get_num_threads() { return thread_count.load(std::memory_order_relaxed); }

void set_num_threads(int count) {
  if (count < 1 || count > kMaxThreads) {
    throw ValueError("set_num_threads: n must be in [1, ", kMaxThreads, "], but is ", count);
  }
  thread_count = count;
}

void detail::run_in_parallel(int64_t count, [[maybe_unused]] int64_t grain, RangeFunction function,
                             const void* closure) {
#ifdef _OPENMP
  const int64_t parts = std::min<int64_t>(get_num_threads(), count / std::max<int64_t>(grain, 1));
  if (parts > 1 && !omp_in_parallel()) {
    std::exception_ptr error;
    int64_t failed_part = parts;
    const auto start = [=](int64_t part) {
      return count / parts * part + std::min(part, count % parts);
    };
#pragma omp parallel for num_threads(parts) schedule(static, 1)
    for (int64_t part = 0; part < parts; ++part) {
      try {
        function(closure, start(part), start(part + 1));
      } catch (...) {
#pragma omp critical(opwright_parallel_error)
        if (part < failed_part) {
          failed_part = part;
          error = std::current_exception();
        }
      }
    }
    if (error) std::rethrow_exception(error);
    return;
  }
#endif
  function(closure, 0, count);
}

}  // namespace opwright
