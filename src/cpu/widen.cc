#include <algorithm>

#include "cpu/widened_lanes.h"
#include "opwright/convert.h"

#if defined(__x86_64__)
#include "cpu/bfloat16_instructions.h"
#endif

namespace opwright {
namespace {

using namespace detail;

template <typename T>
struct Widening {
  template <int kBytes>
  [[gnu::always_inline]] void run() const {
    using L = LanesOf<float, kBytes>;
    int64_t i = 0;
    for (; i + L::kCount <= count; i += L::kCount) {
      typename L::Vector values;
      load_lanes(from + i, values);
      store_lanes(values, to + i);
    }
    for (; i < count; ++i) to[i] = to_float(from[i]);
  }

  const T* from;
  int64_t count;
  float* to;
};

#if defined(__x86_64__)
[[OPWRIGHT_FOR_AVX2]] void narrow_with_f16c(const float* from, int64_t count, float16* to) {
  int64_t i = 0;
  for (; i + 8 <= count; i += 8) {
    const __m128i bits = _mm256_cvtps_ph(_mm256_loadu_ps(from + i), _MM_FROUND_TO_NEAREST_INT);
    std::memcpy(to + i, &bits, sizeof bits);
  }
  for (; i < count; ++i) to[i] = to_float16(from[i]);
}

// clang 10 cannot compile the instruction that classifies floats.
[[OPWRIGHT_FOR_AVX512]] __mmask16 subnormal_lanes(__m512 values) {
  const __m512i bits = _mm512_castps_si512(values);
  const __mmask16 tiny = _mm512_testn_epi32_mask(bits, _mm512_set1_epi32(0x7f800000));
  return _mm512_mask_test_epi32_mask(tiny, bits, _mm512_set1_epi32(0x007fffff));
}

// Returns how many it has done. It stops at a subnormal, and before the last part of a vector.
[[OPWRIGHT_FOR_AVX512]] int64_t narrow_with_bf16(const float* from, int64_t count, bfloat16* to) {
  int64_t i = 0;
  for (; i + 32 <= count; i += 32) {
    const __m512 first = _mm512_loadu_ps(from + i), second = _mm512_loadu_ps(from + i + 16);
    if (subnormal_lanes(first) | subnormal_lanes(second)) break;
    _mm512_storeu_ps(to + i, rounded_to_bfloat16(first, second));
  }
  return i;
}
#endif

}  // namespace

template <typename T>
void widen(const T* from, int64_t count, Widened<T>* to, int64_t step) {
  if (step != 1) {
    for (int64_t i = 0; i < count; ++i) to[i] = convert_element<Widened<T>>(from[i * step]);
  } else if constexpr (is_half<T>) {
    run_with_lanes(Widening<T>{from, count, to}, count * sizeof(float));
  } else {
    std::copy_n(from, count, to);
  }
}

template <typename T>
void narrow(const Widened<T>* from, int64_t count, T* to, int64_t step) {
  if (step != 1) {
    for (int64_t i = 0; i < count; ++i) to[i * step] = convert_element<T>(from[i]);
    return;
  }
#if defined(__x86_64__)
  if constexpr (std::is_same_v<T, float16>) {
    if (widest_vector_level != VectorLevel::baseline) return narrow_with_f16c(from, count, to);
  } else if constexpr (std::is_same_v<T, bfloat16>) {
    const int64_t done = has_bfloat16_instructions() ? narrow_with_bf16(from, count, to) : 0;
    if (done == count) return;
    from += done, to += done, count -= done;
  }
#endif
  if constexpr (is_half<T>) {
    vectorized([=] {
      OPWRIGHT_INDEPENDENT
      for (int64_t i = 0; i < count; ++i) to[i] = convert_element<T>(from[i]);
    });
  } else {
    std::copy_n(from, count, to);
  }
}

template void widen(const float16*, int64_t, float*, int64_t);
template void widen(const bfloat16*, int64_t, float*, int64_t);
template void widen(const float*, int64_t, float*, int64_t);
template void widen(const double*, int64_t, double*, int64_t);
template void narrow(const float*, int64_t, float16*, int64_t);
template void narrow(const float*, int64_t, bfloat16*, int64_t);
template void narrow(const float*, int64_t, float*, int64_t);
template void narrow(const double*, int64_t, double*, int64_t);

}  // namespace opwright
