// Everything that a kernel in a .cu file usually needs. See docs/cuda.md.
#pragma once

#include <cuda_runtime.h>

#include "opwright/kernel.h"
#include "opwright/math.h"

namespace opwright {

// Throws MemoryError or RuntimeError, unless the call has succeeded.
inline void check_cuda(cudaError_t status) {
  if (status == cudaSuccess) return;
  // Else the next call would report it again.
  cudaGetLastError();
  if (status == cudaErrorMemoryAllocation) throw MemoryError("CUDA is out of memory");
  throw RuntimeError("CUDA failed: ", cudaGetErrorString(status));
}

namespace detail {

template <typename T>
struct NotDeduced {
  using Type = T;
};

template <typename... Params>
void launch_on(cudaStream_t stream, void (*kernel)(Params...), int64_t blocks, int threads,
               const typename NotDeduced<Params>::Type&... arguments) {
  if (blocks == 0) return;
  if (blocks < 0 || blocks > INT32_MAX) throw ValueError("cannot launch ", blocks, " blocks");
  void* addresses[] = {const_cast<Params*>(&arguments)..., nullptr};
  check_cuda(cudaLaunchKernel(kernel, dim3(blocks), dim3(threads), addresses, 0, stream));
}

}  // namespace detail

// As kernel<<<blocks, threads, 0, ctx.stream()>>>(arguments...), but it takes zero blocks.
template <typename... Params>
void launch(const Context& ctx, void (*kernel)(Params...), int64_t blocks, int threads,
            const typename detail::NotDeduced<Params>::Type&... arguments) {
  detail::launch_on(ctx.stream(), kernel, blocks, threads, arguments...);
}

}  // namespace opwright
