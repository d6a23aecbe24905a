#include "opwright/widen.h"

#include <algorithm>

#include "cpu/widened_lanes.h"

namespace opwright {
namespace {

using namespace detail;

template <typename T>
struct Widening {
  template <int kBytes>
  [[gnu::always_inline]] void run() const {
    using L = Lanes<float, kBytes>;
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
