// The thread count, the vector width, and the one place that uses OpenMP.
#include "opwright/parallel.h"

#include <pthread.h>

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <exception>
#include <string_view>

#include "core/float_mode.h"
#include "core/inspection/forced_split.h"
#include "core/processors.h"
#include "core/team_size.h"
#include "opwright/errors.h"
#include "opwright/vectorized.h"

#ifdef _OPENMP
#include <omp.h>
#endif

namespace opwright {
namespace {

constexpr int kMaxThreads = 1024;

int starting_thread_count() {
  // OpenMP's own answer would be whatever torch, or any other user of it, has set since.
  for (const char* variable : {"OPWRIGHT_NUM_THREADS", "OMP_NUM_THREADS"}) {
    const char* text = std::getenv(variable);
    const long count = text ? std::strtol(text, nullptr, 10) : 0;
    if (count >= 1 && count <= kMaxThreads) return static_cast<int>(count);
  }
#ifdef _OPENMP
  const int processors = std::min({omp_get_num_procs(), omp_get_thread_limit(), kMaxThreads});
  const double quota = detail::processor_quota().value_or(processors);
  return static_cast<int>(std::clamp<double>(quota, 1, processors));
#else
  return 1;
#endif
}

// Our own count, because other libraries in the process share OpenMP's.
std::atomic<int> thread_count{starting_thread_count()};
thread_local bool runs_parts_alone = false;

#ifdef _OPENMP
// A forked child would otherwise wait for worker threads that it does not have.
[[maybe_unused]] const int fork_handler =
    pthread_atfork([] { omp_pause_resource_all(omp_pause_soft); }, nullptr, nullptr);

// Each calling thread has a team of its own.
thread_local detail::TeamSize team_size;

// A loop, cut into parts of nearly equal length.
struct Parts {
  void run(int part) const { function(closure, start(part), start(part + 1)); }
  int64_t start(int64_t part) const { return items / count * part + std::min(part, items % count); }

  int count;
  int64_t items;
  detail::RangeFunction function;
  const void* closure;
};

void run_alone(const Parts& parts) {
  // As in a team, a loop inside a part is not cut again.
  const detail::OnThisThread alone;
  for (int part = 0; part < parts.count; ++part) parts.run(part);
}

void share(const Parts parts) {
  using detail::FloatMode, detail::FloatModeGuard;
  using Clock = detail::TeamSize::Clock;
  const Clock::time_point started = Clock::now();
  const int threads = team_size.for_parts(parts.count, started);
  if (threads == 1) return run_alone(parts);

  // Threads keep the mode that they were started in, and other libraries share them.
  const FloatMode callers_mode = FloatMode::current();
  const FloatModeGuard for_new_threads(FloatMode::standard());
  std::exception_ptr error;
  int failed_part = parts.count;
  // A part that reports its time costs a cache line, so the first stands for all the short ones.
  Clock::duration short_part{};
  std::atomic<Clock::rep> in_long_parts = 0;
#pragma omp parallel for num_threads(threads) schedule(static, 1) firstprivate(parts, callers_mode)
  for (int part = 0; part < parts.count; ++part) {
    const FloatModeGuard as_the_caller(callers_mode);
    const Clock::time_point before = Clock::now();
    try {
      parts.run(part);
    } catch (...) {
#pragma omp critical(opwright_parallel_error)
      if (part < failed_part) {
        failed_part = part;
        error = std::current_exception();
      }
    }
    const Clock::duration taken = Clock::now() - before;
    if (taken >= detail::TeamSize::kShortestStall) {
      in_long_parts += taken.count();
    } else if (part == 0) {
      short_part = taken;
    }
  }
  const Clock::time_point ended = Clock::now();
  const Clock::duration work = Clock::duration(in_long_parts) + short_part * parts.count;
  team_size.record(threads, work - (ended - started), ended);
  if (error) std::rethrow_exception(error);
}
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

const detail::VectorLevel detail::widest_vector_level = detect_vector_level();

int get_num_threads() {
  const detail::Inspection* inspection = detail::Inspection::current();
  return inspection ? inspection->conditions().parts : thread_count.load(std::memory_order_relaxed);
}

void set_num_threads(int count) {
  if (count < 1 || count > kMaxThreads) {
    throw ValueError("set_num_threads: n must be in [1, ", kMaxThreads, "], but is ", count);
  }
  thread_count = count;
}

detail::OnThisThread::OnThisThread() : was_(std::exchange(runs_parts_alone, true)) {}
detail::OnThisThread::~OnThisThread() { runs_parts_alone = was_; }

void detail::run_in_parallel(int64_t count, int64_t grain, RangeFunction function,
                             const void* closure) {
  if (Inspection* inspection = Inspection::current()) {
    const bool cuts = inspection->conditions().parts > 1 && count > 1 && grain != count;
    if (cuts && !runs_parts_alone) return run_split(*inspection, count, function, closure);
    return function(closure, 0, count);
  }
#ifdef _OPENMP
  const int64_t threads = thread_count.load(std::memory_order_relaxed);
  const int64_t parts = std::min(threads, count / std::max<int64_t>(grain, 1));
  if (parts > 1 && !omp_in_parallel() && !runs_parts_alone) {
    return share({static_cast<int>(parts), count, function, closure});
  }
#endif
  function(closure, 0, count);
}

}  // namespace opwright
