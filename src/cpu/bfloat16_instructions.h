// AVX512_BF16, for x86-64. Its instructions flush subnormals to zero, so callers must check for
// them. They are assembly, so that one loop can be built both with and without them.
#pragma once

#include <cpuid.h>

#include "cpu/widened_lanes.h"

// A toolchain without the header may have no names for them.
#if __has_include(<avx512bf16intrin.h>)
#define OPWRIGHT_BF16_INSTRUCTION(name) name " %2, %1, %0"
#else
#define OPWRIGHT_BF16_INSTRUCTION(name) ""
#endif

namespace opwright::detail {

inline bool has_bfloat16_instructions() {
  static const bool has = [] {
    unsigned features = 0, other;
    return sizeof OPWRIGHT_BF16_INSTRUCTION("") > 1 && widest_vector_level == VectorLevel::avx512 &&
           __get_cpuid_count(7, 1, &features, &other, &other, &other) && features >> 5 & 1;
  }();
  return has;
}

// Adds to each lane the two products of its pairs of bfloat16.
[[OPWRIGHT_FOR_AVX512, gnu::always_inline]] inline __m512 add_pairs(__m512 a, __m512 b,
                                                                    __m512 sums) {
  asm(OPWRIGHT_BF16_INSTRUCTION("vdpbf16ps") : "+v"(sums) : "v"(a), "v"(b));
  return sums;
}

// The 32 floats, rounded to bfloat16.
[[OPWRIGHT_FOR_AVX512, gnu::always_inline]] inline __m512 rounded_to_bfloat16(__m512 first,
                                                                              __m512 second) {
  __m512 result;
  asm(OPWRIGHT_BF16_INSTRUCTION("vcvtne2ps2bf16") : "=v"(result) : "v"(second), "v"(first));
  return result;
}

}  // namespace opwright::detail
