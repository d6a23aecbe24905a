// Vectors that are loaded from any floating type, for loops that are built once for each width.
// They go by reference, as a wide vector cannot be passed between functions with other targets.
#pragma once

#if defined(__x86_64__)
#include <immintrin.h>
#endif

#include <cstring>

#include "opwright/convert.h"
#include "opwright/detail/half.h"
#include "opwright/vectorized.h"

namespace opwright::detail {

template <typename Sum, int kBytes>
struct LanesOf {
  typedef Sum Vector __attribute__((vector_size(kBytes)));
  static constexpr int64_t kCount = kBytes / sizeof(Sum);
};

template <typename T, typename Vector>
[[gnu::always_inline]] inline void load_lanes(const T* from, Vector& to) {
  if constexpr (is_half<T>) {
    float values[sizeof to / sizeof(float)];
#pragma omp simd
    for (size_t i = 0; i < sizeof to / sizeof(float); ++i) values[i] = to_float(from[i]);
    std::memcpy(&to, values, sizeof to);
  } else {
    std::memcpy(&to, from, sizeof to);
  }
}

template <typename Vector, typename Sum>
[[gnu::always_inline]] inline void store_lanes(const Vector& from, Sum* to) {
  std::memcpy(to, &from, sizeof from);
}

#if defined(__x86_64__)
// Every CPU with AVX2 has F16C.
#define OPWRIGHT_FOR_AVX2 gnu::target("avx2,fma,bmi2,f16c")
#define OPWRIGHT_FOR_AVX512 gnu::target("avx512f,avx512vl,avx512bw,avx512dq,avx2,fma,bmi2,f16c")

[[OPWRIGHT_FOR_AVX2]] inline void load_lanes(const float16* from, LanesOf<float, 32>::Vector& to) {
  to = _mm256_cvtph_ps(_mm_loadu_si128(reinterpret_cast<const __m128i*>(from)));
}
[[OPWRIGHT_FOR_AVX2]] inline void load_lanes(const bfloat16* from, LanesOf<float, 32>::Vector& to) {
  const __m128i bits = _mm_loadu_si128(reinterpret_cast<const __m128i*>(from));
  to = _mm256_castsi256_ps(_mm256_slli_epi32(_mm256_cvtepu16_epi32(bits), 16));
}
// The forms without a mask make GCC 12 warn of its own header.
[[OPWRIGHT_FOR_AVX512]] inline void load_lanes(const float16* from,
                                               LanesOf<float, 64>::Vector& to) {
  to = _mm512_maskz_cvtph_ps(0xffff, _mm256_loadu_si256(reinterpret_cast<const __m256i*>(from)));
}
[[OPWRIGHT_FOR_AVX512]] inline void load_lanes(const bfloat16* from,
                                               LanesOf<float, 64>::Vector& to) {
  const __m256i bits = _mm256_loadu_si256(reinterpret_cast<const __m256i*>(from));
  to = _mm512_castsi512_ps(
      _mm512_maskz_slli_epi32(0xffff, _mm512_maskz_cvtepu16_epi32(0xffff, bits), 16));
}

template <typename Loop>
[[OPWRIGHT_FOR_AVX2, gnu::flatten]] void run_with_32_bytes(const Loop loop) {
  loop.template run<32>();
}
template <typename Loop>
[[OPWRIGHT_FOR_AVX512, gnu::flatten]] void run_with_64_bytes(const Loop loop) {
  loop.template run<64>();
}
#endif

// Calls loop.run<bytes>(), with the CPU's widest vector of at most `most_bytes`, or else with 16.
template <typename Loop>
void run_with_lanes(const Loop& loop, [[maybe_unused]] int64_t most_bytes) {
#if defined(__x86_64__)
  const VectorLevel level = widest_vector_level;
  if (level == VectorLevel::avx512 && most_bytes >= 64) return run_with_64_bytes(loop);
  if (level != VectorLevel::baseline && most_bytes >= 32) return run_with_32_bytes(loop);
#endif
  loop.template run<16>();
}

}  // namespace opwright::detail
