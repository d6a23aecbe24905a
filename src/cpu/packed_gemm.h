// Large float32 matrix products in AVX-512. OpenBLAS rearranges both operands and clears the
// result first; these loops rearrange b, and read a where it lies unless it is transposed.
#pragma once

#include "opwright/gemm.h"

namespace opwright::detail {

// As gemm, on this thread, for sizes above zero. Only x86-64 has it, and the CPU needs AVX-512.
void packed_gemm(int64_t m, int64_t n, int64_t k, float alpha, Matrix<float> a, Matrix<float> b,
                 float beta, float* c, int64_t c_row_stride);

}  // namespace opwright::detail
