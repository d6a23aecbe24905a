// Compiles a loop for each x86 vector width, and runs the widest that this CPU has.
#pragma once

// Put before a loop whose iterations do not depend on each other through memory.
#if defined(__clang__)
// clang takes the hint for a demand, and would warn of each loop that stays scalar.
#pragma clang diagnostic ignored "-Wpass-failed"
#define OPWRIGHT_INDEPENDENT _Pragma("clang loop vectorize(assume_safety)")
#else
#define OPWRIGHT_INDEPENDENT _Pragma("GCC ivdep")
#endif

namespace opwright {

namespace detail {

enum class VectorLevel { baseline, avx2, avx512 };
// The CPU's widest, unless OPWRIGHT_CPU names a narrower one.
extern const VectorLevel widest_vector_level;
// While `check_op` runs, its thread may have a narrower one.
extern bool vector_level_varies;
[[gnu::cold]] VectorLevel vector_level_of_this_thread();

// Reads as the level to use now, with no thread-local lookup unless one is needed.
inline constexpr struct CurrentVectorLevel {
  operator VectorLevel() const {
    const bool varies = __atomic_load_n(&vector_level_varies, __ATOMIC_RELAXED);
    return varies ? vector_level_of_this_thread() : widest_vector_level;
  }
} vector_level;

template <typename Body>
[[gnu::flatten, gnu::noinline]] auto run_baseline(Body body) {
  return body();
}

#if defined(__x86_64__)
template <typename Body>
[[gnu::target("avx2,fma,bmi2"), gnu::flatten]] auto run_avx2(Body body) {
  return body();
}

template <typename Body>
[[gnu::target("avx512f,avx512vl,avx512bw,avx512dq,avx2,fma,bmi2"), gnu::flatten]] auto run_avx512(
    Body body) {
  return body();
}
#endif

}  // namespace detail

// Returns body(). Capture by value: the compiler cannot vectorise past a reference that may alias.
template <typename Body>
auto vectorized(const Body& body) {
#if defined(__x86_64__)
  const detail::VectorLevel level = detail::vector_level;
  if (level == detail::VectorLevel::avx2) return detail::run_avx2(body);
  if (level == detail::VectorLevel::avx512) return detail::run_avx512(body);
#endif
  return detail::run_baseline(body);
}

}  // namespace opwright
