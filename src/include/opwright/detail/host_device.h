// For the small functions that serve on the CPU and in CUDA kernels alike.
#pragma once

#ifdef __CUDACC__
#define OPWRIGHT_MATH_INLINE __host__ __device__ __forceinline__
#else
#define OPWRIGHT_MATH_INLINE [[gnu::always_inline]] inline
#endif
