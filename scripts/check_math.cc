// Measures the error and speed of opwright/math.h against libm in higher precision.
//
//   g++ -std=c++17 -O3 -fno-math-errno -fno-trapping-math -fwrapv -Isrc/include
//       scripts/check_math.cc -o check_math
//   ./check_math [--within LOW HIGH] [STRIDE [FUNCTION...]]
//
// Checks every STRIDE-th of the 2^32 float bit patterns (default 1021; 1 is exhaustive) and a list
// of special values. Functions of two floats or of a double get as many pseudo-random arguments.
// Each runs in a baseline loop and, where the CPU has them, in one with AVX2 and FMA. Exits with 1
// if an error passes the function's bound. An exhaustive pass takes a minute or two a function;
// --within keeps to the floats whose magnitude is between LOW and HIGH.
#include <algorithm>
#include <cfloat>
#include <chrono>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <limits>
#include <random>
#include <set>
#include <string>
#include <vector>

#include "opwright/math.h"

namespace {

namespace math = opwright::math;
using opwright::detail::ExactTrig;
using opwright::detail::FastTrig;
using opwright::detail::from_bits;
using opwright::detail::kSignBit;
using opwright::detail::to_bits;

constexpr int kBlock = 1024;

template <class T>
using Loop = void (*)(const T*, const T*, T*, int);

template <class T, class F>
[[gnu::always_inline]] inline void run_block(const T* x, const T* y, T* __restrict out, int n) {
  FastTrig fast;
  for (int i = 0; i < n; ++i) out[i] = F::call(fast, x[i], y[i]);
  if (!fast.missed) return;
  ExactTrig exact;
  for (int i = 0; i < n; ++i) out[i] = F::call(exact, x[i], y[i]);
}

template <class T, class F>
[[gnu::flatten]] void baseline_loop(const T* x, const T* y, T* out, int n) {
  run_block<T, F>(x, y, out, n);
}

#ifdef __x86_64__
template <class T, class F>
[[gnu::target("avx2,fma,bmi2"), gnu::flatten]] void avx2_loop(const T* x, const T* y, T* out,
                                                              int n) {
  run_block<T, F>(x, y, out, n);
}
#endif

template <class T>
struct Variant {
  const char* name;
  Loop<T> loop;
  double worst = 0;
  T x = 0, y = 0;
};

template <class T, class F>
std::vector<Variant<T>> variants() {
  std::vector<Variant<T>> all{{"baseline", baseline_loop<T, F>}};
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
      __builtin_cpu_supports("bmi2")) {
    all.push_back({"avx2", avx2_loop<T, F>});
  }
#endif
  return all;
}

// 2^floor(log2 |x|), for a normal x.
double binade(double x) { return from_bits(to_bits(x) & (uint64_t{0x7ff} << 52)); }

// Infinite if a sign, an infinity or a NaN is wrong.
template <class T, class Wide>
double ulp_error(T got, Wide want, bool may_flush) {
  using Limits = std::numeric_limits<T>;
  if (std::isnan(want) || std::isnan(got))
    return std::isnan(want) == std::isnan(got) ? 0 : INFINITY;
  if (std::signbit(got) != std::signbit(want)) return INFINITY;
  if (std::isinf(static_cast<T>(want)) || want == 0)
    return got == static_cast<T>(want) ? 0 : INFINITY;
  const bool subnormal = std::abs(want) < Limits::min();
  if (subnormal && may_flush && got == 0) return 0;
  const Wide unit = subnormal ? Limits::min() : binade(static_cast<double>(want));
  return static_cast<double>(std::abs(got - want) / (unit * Limits::epsilon()));
}

template <class T>
std::vector<T> special_values() {
  using Limits = std::numeric_limits<T>;
  std::vector<T> values{Limits::infinity(), Limits::quiet_NaN(), Limits::max(), Limits::min(),
                        Limits::denorm_min()};
  for (double v : {0.0, 0.5, 1.0, 2.0, 2.5, 3.0, 10.0, 87.33654, 88.72283, 88.72284, 89.41598,
                   89.41599, 709.782712893384, 745.0, 12800.0, 0x1p23 + 1, 0x1p24, 0x1p31}) {
    values.push_back(static_cast<T>(v));
  }
  for (size_t i = 0, n = values.size(); i < n; ++i) values.push_back(-values[i]);
  return values;
}

// Sets x and y for the given bit pattern.
template <class T>
using Sampler = void (*)(uint32_t, std::mt19937_64&, T&, T&);

double uniform(std::mt19937_64& random, double limit) {
  return std::uniform_real_distribution<double>(-limit, limit)(random);
}

void every_float(uint32_t bits, std::mt19937_64&, float& x, float& y) {
  x = from_bits(bits), y = 0;
}

// Random exponents would nearly always overflow or underflow, so aim at the range of the result.
void finite_powers(uint32_t bits, std::mt19937_64& random, float& x, float& y) {
  x = from_bits(bits);
  y = static_cast<float>(uniform(random, 150) / std::log2(std::abs(double{x})));
  if (random() % 2) y = std::round(y);
}

void all_angles(uint32_t bits, std::mt19937_64& random, float& x, float& y) {
  x = from_bits(bits);
  y = random() % 4 ? x * static_cast<float>(uniform(random, 4))
                   : from_bits(static_cast<uint32_t>(random()));
}

void exp_doubles(uint32_t, std::mt19937_64& random, double& x, double& y) {
  x = uniform(random, random() % 2 ? 750 : 2), y = 0;
}

template <class T>
double nanoseconds_per_element(Loop<T> loop) {
  constexpr int kRepeats = 50;
  alignas(64) T x[kBlock], out[kBlock];
  for (int i = 0; i < kBlock; ++i) x[i] = static_cast<T>(0.01 + 3.0 * (i * 389 % kBlock) / kBlock);
  double best = INFINITY;
  for (int trial = 0; trial < 50; ++trial) {
    const auto start = std::chrono::steady_clock::now();
    for (int i = 0; i < kRepeats; ++i) loop(x, x, out, kBlock);
    const std::chrono::duration<double, std::nano> spent = std::chrono::steady_clock::now() - start;
    best = std::min(best, spent.count());
  }
  return best / (kRepeats * kBlock);
}

struct Options {
  uint64_t stride = 1021;
  uint32_t first_bits = 0, last_bits = ~kSignBit;
  std::set<std::string> names;  // Empty for all functions.
  std::set<std::string> unseen;
};

template <class T, class F>
bool check(Options& options, const char* name, Sampler<T> sample, double bound) {
  if (!options.names.empty() && !options.names.count(name)) return true;
  options.unseen.erase(name);
  auto all = variants<T, F>();
  T x[kBlock], y[kBlock], got[kBlock];
  const auto compare = [&](int n) {
    decltype(F::reference(0, 0)) want[kBlock];
    for (int i = 0; i < n; ++i) want[i] = F::reference(x[i], y[i]);
    for (auto& variant : all) {
      variant.loop(x, y, got, n);
      for (int i = 0; i < n; ++i) {
        const double error = ulp_error(got[i], want[i], std::abs(x[i]) > 1);
        if (error > variant.worst) variant.worst = error, variant.x = x[i], variant.y = y[i];
      }
    }
  };

  // One value at a time, so that no neighbour sends it down the exact path.
  for (T first : special_values<T>()) {
    for (T second : special_values<T>()) {
      std::fill_n(x, 32, first);
      std::fill_n(y, 32, second);
      compare(32);
    }
  }
  std::mt19937_64 random;
  for (uint32_t sign : {0u, kSignBit}) {
    for (uint64_t bits = options.first_bits; bits <= options.last_bits;) {
      int n = 0;
      for (; n < kBlock && bits <= options.last_bits; ++n, bits += options.stride) {
        sample(sign | static_cast<uint32_t>(bits), random, x[n], y[n]);
      }
      compare(n);
    }
  }

  bool passed = true;
  std::printf("%-10s", name);
  for (const auto& variant : all) {
    passed &= variant.worst <= bound;
    std::printf(" | %s %5.2f ULP at %15.9g, %-8.3g %6.3f ns", variant.name, variant.worst,
                variant.x, variant.y, nanoseconds_per_element(variant.loop));
  }
  std::printf("%s\n", passed ? "" : "  FAILED");
  std::fflush(stdout);
  return passed;
}

#define DEFINE_CASE(name, T, Wide, ours, theirs)                              \
  struct name##_case {                                                        \
    template <class Trig>                                                     \
    static T call([[maybe_unused]] Trig& trig, T x, [[maybe_unused]] T y) {   \
      return ours;                                                            \
    }                                                                         \
    static Wide reference(Wide x, [[maybe_unused]] Wide y) { return theirs; } \
  };

// clang-format off
#define LIBM_UNARY(X) \
  X(exp) X(expm1) X(log) X(log1p) X(log2) X(log10) X(tanh) X(erf) X(erfc) X(sinh) X(cosh) \
  X(asinh) X(acosh) X(atanh) X(asin) X(acos) X(atan) X(sqrt) X(floor) X(ceil) X(trunc)
#define LIBM_TRIG(X) X(sin) X(cos) X(tan)
// clang-format on

#define DEFINE_UNARY(name) DEFINE_CASE(name, float, double, math::name(x), std::name(x))
#define DEFINE_TRIG(name) DEFINE_CASE(name, float, double, trig.name(x), std::name(x))
LIBM_UNARY(DEFINE_UNARY)
LIBM_TRIG(DEFINE_TRIG)
DEFINE_CASE(sigmoid, float, double, math::sigmoid(x), 1 / (1 + std::exp(-x)))
DEFINE_CASE(rsqrt, float, double, math::rsqrt(x), 1 / std::sqrt(x))
DEFINE_CASE(round, float, double, math::round(x), std::nearbyint(x))
DEFINE_CASE(pow, float, double, math::pow(x, y), std::pow(x, y))
DEFINE_CASE(atan2, float, double, math::atan2(y, x), std::atan2(y, x))
DEFINE_CASE(exp_double, double, long double, math::exp(x), std::exp(x))

}  // namespace

int main(int argc, char** argv) {
  Options options;
  int next = 1;
  if (argc > 3 && std::string(argv[1]) == "--within") {
    options.first_bits = to_bits(std::abs(std::strtof(argv[2], nullptr)));
    options.last_bits = to_bits(std::abs(std::strtof(argv[3], nullptr)));
    next = 4;
  }
  if (argc > next) {
    options.stride = std::strtoull(argv[next], nullptr, 10);
    options.names.insert(argv + next + 1, argv + argc);
    options.unseen = options.names;
  }
  if (options.stride == 0 || options.stride >> 32 != 0 || options.first_bits > options.last_bits) {
    std::fprintf(stderr, "usage: %s [--within LOW HIGH] [STRIDE [FUNCTION...]]\n", argv[0]);
    return 2;
  }
  bool passed = true;
#define CHECK_UNARY(name) passed &= check<float, name##_case>(options, #name, every_float, 4);
  LIBM_UNARY(CHECK_UNARY)
  LIBM_TRIG(CHECK_UNARY)
  CHECK_UNARY(sigmoid)
  CHECK_UNARY(rsqrt)
  passed &= check<float, round_case>(options, "round", every_float, 0);
  passed &= check<float, pow_case>(options, "pow", finite_powers, 4);
  passed &= check<float, atan2_case>(options, "atan2", all_angles, 4);
  passed &= check<double, exp_double_case>(options, "exp_double", exp_doubles, 2);
  for (const auto& name : options.unseen)
    std::fprintf(stderr, "no function named %s\n", name.c_str());
  return passed && options.unseen.empty() ? 0 : 1;
}
