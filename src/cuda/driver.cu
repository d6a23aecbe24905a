// CUDA's own calls, and the kernels that belong to no op. It ships as source, and is compiled into
// each library that asks for CUDA.
#include <algorithm>
#include <cstring>

#include "opwright/detail/cuda/elementwise.cuh"
#include "opwright/detail/cuda/sweeps.cuh"

namespace opwright::detail::cuda {
namespace {

template <typename T>
struct Conversion {
  using Number = T;
  using Inputs = Types<T>;
  using Outputs = Types<T>;
  static constexpr bool kMayOverflow = false;

  template <typename Guard>
  OPWRIGHT_DEVICE void operator()(Guard&, T value, T& out) const {
    out = value;
  }
};

struct NoElements {
  static constexpr int kReads = 1, kResults = 1;
  static constexpr uint32_t kExact = 0;
  static constexpr bool kCarries = false, kScatters = false;
};

struct Parcel {
  char bytes[3968];
};

__global__ void upload_kernel(char* target, const __grid_constant__ Parcel parcel, int count) {
  for (int i = threadIdx.x; i < count; i += kThreads) target[i] = parcel.bytes[i];
}

int64_t blocks_for(int64_t count) {
  return std::min<int64_t>((count + kThreads - 1) / kThreads, 4096);
}

template <typename Visit>
OPWRIGHT_DEVICE void for_each_below(int64_t count, const Visit& visit) {
  const int64_t threads = int64_t{gridDim.x} * kThreads;
  for (int64_t i = int64_t{blockIdx.x} * kThreads + threadIdx.x; i < count; i += threads) visit(i);
}

__global__ void flag_kernel(const char* data, DType dtype, int item, int64_t count, double limit,
                            int* flag) {
  for_each_below(count, [&](int64_t i) {
    if (!(math::abs(load_any<double>(uintptr_t(data + i * item), dtype)) <= limit)) *flag = 1;
  });
}

__global__ void index_kernel(const __grid_constant__ IndexCheck check, int item) {
  bool has_fault = false;
  for_each_below(check.count, [&](int64_t i) {
    const auto at = uintptr_t(check.positions + i * item);
    int64_t position = load_any<int64_t>(at, check.dtype);
    if (check.dtype == DType::float64) {
      const double worst = load_any<double>(at, check.dtype);
      if (!(worst > -kInfinity)) return;
      if (worst >= 0x1p63) position = INT64_MAX;
    } else if (uint64_t(position) < uint64_t(check.fault.size)) {
      return;
    }
    volatile Fault& record = *check.record;
    if (!has_fault && !record.is_set) {
      record.op = check.fault.op, record.input = check.fault.input;
      record.size = check.fault.size, record.position = position;
      __threadfence_system();
      record.is_set = 1;
    }
    has_fault = true;
  });
  if (!__syncthreads_or(has_fault)) return;
  if (check.restart) *check.restart = 0;
  for (int output = 0; output < IndexCheck::kMostOutputs; ++output) {
    for (int64_t i = threadIdx.x; i < check.output_bytes[output]; i += kThreads)
      check.outputs[output][i] = -1;
  }
}

__global__ void segments_kernel(Segment* segments, int64_t count, Fold fold, int addend_bits) {
  for_each_below(count, [&](int64_t i) {
    segments[i].top = to_bits(result_of(segments[i], fold, addend_bits));
  });
}

// For the calls that may come while another stream is being captured.
class BesideCapture {
 public:
  BesideCapture() { cudaThreadExchangeStreamCaptureMode(&mode_); }
  ~BesideCapture() { cudaThreadExchangeStreamCaptureMode(&mode_); }

 private:
  cudaStreamCaptureMode mode_ = cudaStreamCaptureModeRelaxed;
};

class CudaDriver final : public Driver {
  int device_count() const override {
    int count = 0;
    const cudaError_t status = cudaGetDeviceCount(&count);
    if (status == cudaSuccess) return count;
    cudaGetLastError();
    throw RuntimeError("cuda needs an NVIDIA GPU and its driver, but CUDA says: ",
                       cudaGetErrorString(status));
  }

  int swap_device(int device) const override {
    int before = 0;
    check_cuda(cudaGetDevice(&before));
    if (before != device) check_cuda(cudaSetDevice(device));
    return before;
  }

  Stream new_stream() const override {
    // By default the pool gives its memory back at every synchronisation.
    int device = 0;
    cudaMemPool_t pool;
    uint64_t kept_bytes = 0;
    check_cuda(cudaGetDevice(&device));
    check_cuda(cudaDeviceGetDefaultMemPool(&pool, device));
    check_cuda(cudaMemPoolGetAttribute(pool, cudaMemPoolAttrReleaseThreshold, &kept_bytes));
    kept_bytes = std::max(kept_bytes, uint64_t{1} << 30);
    check_cuda(cudaMemPoolSetAttribute(pool, cudaMemPoolAttrReleaseThreshold, &kept_bytes));
    Stream stream;
    check_cuda(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
    return stream;
  }

  Fault* new_fault_record() const override {
    const BesideCapture allowed;
    void* memory;
    check_cuda(cudaHostAlloc(&memory, sizeof(Fault), cudaHostAllocMapped | cudaHostAllocPortable));
    return new (memory) Fault{};
  }

  void* allocate(size_t bytes, Stream stream) const override {
    void* data;
    const cudaError_t status = cudaMallocAsync(&data, bytes, stream);
    if (status == cudaErrorMemoryAllocation) return cudaGetLastError(), nullptr;
    check_cuda(status);
    return data;
  }

  void free(void* data, Stream stream) const override { check_cuda(cudaFreeAsync(data, stream)); }

  void copy(void* target, const void* source, size_t bytes, Stream stream) const override {
    check_cuda(cudaMemcpyAsync(target, source, bytes, cudaMemcpyDefault, stream));
  }

  void upload(void* target, const void* source, size_t bytes, Stream stream) const override {
    Parcel parcel{};
    for (size_t done = 0; done < bytes; done += sizeof parcel) {
      const int count = std::min(bytes - done, sizeof parcel);
      std::memcpy(parcel.bytes, static_cast<const char*>(source) + done, count);
      launch_on(stream, upload_kernel, 1, kThreads, static_cast<char*>(target) + done, parcel,
                count);
    }
  }

  void zero(void* target, size_t bytes, Stream stream) const override {
    check_cuda(cudaMemsetAsync(target, 0, bytes, stream));
  }

  void wait(Stream stream) const override {
    const BesideCapture allowed;
    check_cuda(cudaStreamSynchronize(stream));
  }
  void wait_for_device() const override { check_cuda(cudaDeviceSynchronize()); }

  void order(Stream later, Stream earlier) const override {
    cudaEvent_t event;
    check_cuda(cudaEventCreateWithFlags(&event, cudaEventDisableTiming));
    cudaError_t status = cudaEventRecord(event, earlier);
    if (status == cudaSuccess) status = cudaStreamWaitEvent(later, event, 0);
    cudaEventDestroy(event);
    check_cuda(status);
  }

  ElementwiseKernel conversion(DType source) const override {
    static const Conversion<float> narrow{};
    static const Conversion<double> wide{};
    static const Conversion<int64_t> whole{};
    if (!is_floating(source)) return kernel_of(whole);
    return source == DType::float64 ? kernel_of(wide) : kernel_of(narrow);
  }

  StageKernel plain_stage() const override {
    using Own = Passes<double, NoElements>;
    static const Own::All none{};
    return {launch_stage<Own>, &none, DType::float64, false};
  }

  void flag_beyond(const char* data, DType dtype, int64_t count, double limit, int* flag,
                   Stream stream) const override {
    launch_on(stream, flag_kernel, blocks_for(count), kThreads, data, dtype, size_of(dtype), count,
              limit, flag);
  }

  void check_index(const IndexCheck& check, Stream stream) const override {
    launch_on(stream, index_kernel, std::min<int64_t>(blocks_for(check.count), 256), kThreads,
              check, size_of(check.dtype));
  }

  void finish_segments(Segment* segments, int64_t count, Fold fold, int addend_bits,
                       Stream stream) const override {
    launch_on(stream, segments_kernel, blocks_for(count), kThreads, segments, count, fold,
              addend_bits);
  }
};

}  // namespace

Place set_up() {
  static const CudaDriver own;
  return install(own);
}

void throw_launch_error() { check_cuda(cudaGetLastError()); }

}  // namespace opwright::detail::cuda
