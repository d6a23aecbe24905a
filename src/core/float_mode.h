// A thread's floating-point mode: its rounding, and whether it flushes subnormals to zero.
#pragma once

#if defined(__x86_64__)
#include <xmmintrin.h>
#else
#include <cfenv>
#endif

namespace opwright::detail {

#if defined(__x86_64__)
// The whole environment would include the x87's, which is slow to load and which no kernel uses.
struct FloatMode {
  static FloatMode current() { return {_mm_getcsr()}; }
  static FloatMode standard() { return {_MM_MASK_MASK}; }
  void apply() const {
    if ((_mm_getcsr() ^ bits) & ~_MM_EXCEPT_MASK) _mm_setcsr(bits);
  }

  unsigned bits;
};
#else
struct FloatMode {
  static FloatMode current() {
    FloatMode mode;
    std::fegetenv(&mode.environment);
    return mode;
  }
  static FloatMode standard() {
    const FloatMode before = current();
    std::fesetenv(FE_DFL_ENV);
    const FloatMode mode = current();
    before.apply();
    return mode;
  }
  void apply() const { std::fesetenv(&environment); }

  std::fenv_t environment;
};
#endif

class FloatModeGuard {
 public:
  explicit FloatModeGuard(const FloatMode& mode) { mode.apply(); }
  FloatModeGuard(const FloatModeGuard&) = delete;
  ~FloatModeGuard() { before_.apply(); }

 private:
  const FloatMode before_ = FloatMode::current();
};

}  // namespace opwright::detail
