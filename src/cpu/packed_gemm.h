// Large matrix products in AVX-512, of float32 or 16-bit operands. OpenBLAS rearranges both
// operands and clears the result first; these loops read a float32 a where it lies if they can.
#pragma once

#include "cpu/gemm_parts.h"

namespace opwright::detail {

// On this thread, for sizes above zero. Only x86-64 has it, and the CPU needs AVX-512.
template <typename T>
void packed_gemm(const Product<T>& product);

}  // namespace opwright::detail
