// As much of CUDA as opwright uses, on the CPU. Each thread of a block is a fiber.
#pragma once

#include <math.h>

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <functional>
#include <tuple>
#include <utility>

#define __global__
#define __device__
#define __host__
#define __grid_constant__
#define __launch_bounds__(...)
#define __forceinline__ inline
// A library's thread-local memory holds nothing else, and is spoilt before each block.
#define __shared__ static thread_local

struct dim3 {
  dim3(unsigned x = 1, unsigned y = 1, unsigned z = 1) : x(x), y(y), z(z) {}
  unsigned x, y, z;
};
extern dim3 threadIdx, blockIdx, blockDim, gridDim;

enum cudaError_t {
  cudaSuccess,
  cudaErrorMemoryAllocation,
  cudaErrorInvalidConfiguration,
  cudaErrorInvalidResourceHandle,
  cudaErrorLaunchFailure,
};
using cudaStream_t = struct CUstream_st*;
using cudaEvent_t = struct CUevent_st*;
using cudaMemPool_t = void*;
enum cudaStreamCaptureMode { cudaStreamCaptureModeRelaxed };
enum {
  cudaMemcpyDefault,
  cudaStreamNonBlocking,
  cudaEventDisableTiming,
  cudaMemPoolAttrReleaseThreshold,
  cudaHostAllocMapped,
  cudaHostAllocPortable,
};

cudaError_t cudaGetLastError();
const char* cudaGetErrorString(cudaError_t error);
cudaError_t cudaGetDeviceCount(int* count);
cudaError_t cudaGetDevice(int* device);
cudaError_t cudaSetDevice(int device);
cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, int flags);
cudaError_t cudaStreamSynchronize(cudaStream_t stream);
cudaError_t cudaDeviceSynchronize();
cudaError_t cudaMallocAsync(void** data, size_t bytes, cudaStream_t stream);
cudaError_t cudaFreeAsync(void* data, cudaStream_t stream);
cudaError_t cudaHostAlloc(void** data, size_t bytes, int flags);
cudaError_t cudaMemcpyAsync(void* target, const void* source, size_t bytes, int,
                            cudaStream_t stream);
cudaError_t cudaMemsetAsync(void* target, int byte, size_t bytes, cudaStream_t stream);
cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, int flags);
cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream);
cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, int flags);
cudaError_t cudaEventDestroy(cudaEvent_t event);
inline cudaError_t cudaDeviceGetDefaultMemPool(cudaMemPool_t* pool, int) {
  return *pool = nullptr, cudaSuccess;
}
inline cudaError_t cudaMemPoolGetAttribute(cudaMemPool_t, int, void*) { return cudaSuccess; }
inline cudaError_t cudaMemPoolSetAttribute(cudaMemPool_t, int, void*) { return cudaSuccess; }
inline cudaError_t cudaThreadExchangeStreamCaptureMode(cudaStreamCaptureMode*) {
  return cudaSuccess;
}

namespace emulator {

cudaError_t launch(const void* kernel, dim3 grid, dim3 block, size_t parameter_bytes,
                   cudaStream_t stream, std::function<void()> body);
// Each waits for all threads of the block, or of the warp, which must come from the same line.
bool meet_block(bool vote, int line);
uint64_t meet_warp(uint64_t value, unsigned partner_mask, int line);

template <typename T>
T shuffle(T value, unsigned partner_mask, int line) {
  uint64_t bits = 0;
  std::memcpy(&bits, &value, sizeof value);
  bits = meet_warp(bits, partner_mask, line);
  std::memcpy(&value, &bits, sizeof value);
  return value;
}

template <typename... Params, size_t... I>
std::function<void()> bound(void (*kernel)(Params...), void** arguments,
                            std::index_sequence<I...>) {
  return [kernel, own = std::tuple<Params...>(*static_cast<Params*>(arguments[I])...)] {
    std::apply(kernel, own);
  };
}

}  // namespace emulator

template <typename... Params>
cudaError_t cudaLaunchKernel(void (*kernel)(Params...), dim3 grid, dim3 block, void** arguments,
                             size_t, cudaStream_t stream) {
  return emulator::launch(reinterpret_cast<const void*>(kernel), grid, block,
                          (0 + ... + sizeof(Params)), stream,
                          emulator::bound(kernel, arguments, std::index_sequence_for<Params...>()));
}

#define __syncthreads() void(emulator::meet_block(false, __LINE__))
#define __syncthreads_or(vote) emulator::meet_block(vote, __LINE__)
#define __shfl_xor_sync(mask, value, partner) emulator::shuffle(value, partner, __LINE__)
inline void __threadfence_system() {}

// Fibers take turns only at barriers, so these need no more.
template <typename T>
T atomicAdd(T* target, T value) {
  return std::exchange(*target, *target + value);
}
template <typename T>
T atomicMax(T* target, T value) {
  return std::exchange(*target, value > *target ? value : *target);
}
