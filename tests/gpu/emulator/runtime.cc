// Two devices, with memory and streams. A stream's work runs only when something waits for it, so
// that a missing wait gives a wrong result.
#include <sys/mman.h>

#include <cstdlib>
#include <deque>
#include <map>
#include <memory>
#include <mutex>
#include <vector>

#include "blocks.h"

struct CUstream_st {
  int device;
  // As a test's framework needs, whose memory is freed in the order of the CPU.
  bool runs_at_once;
  std::deque<std::function<void()>> queue;
  size_t done = 0;
};

struct CUevent_st {
  cudaStream_t stream;
  size_t position;
};

// Tests read and set these.
extern "C" {
int emulator_launches = 0, emulator_waits = 0, emulator_allocations = 0, emulator_downloads = 0;
int emulator_is_reversed = 0;
}

namespace {

constexpr size_t kAlignment = 256, kLargestParameters = 4096;
// A larger block is mapped and left untouched, so that it can be larger than the machine's memory.
constexpr size_t kLargestFilled = 64 << 20, kCapacity = size_t{32} << 30;

std::recursive_mutex mutex;
std::vector<cudaStream_t>& streams = *new std::vector<cudaStream_t>;
std::map<const char*, size_t>& blocks = *new std::map<const char*, size_t>;
thread_local int current_device = 0;
thread_local cudaError_t last_error = cudaSuccess;
const char* failure = nullptr;
const char* last_failure = "";

cudaError_t fail(cudaError_t error) { return last_error = error; }

void run_until(cudaStream_t stream, size_t position) {
  while (stream->done < position) {
    const std::function<void()> work = std::move(stream->queue.front());
    stream->queue.pop_front();
    ++stream->done;
    work();
  }
}

void run_all(cudaStream_t stream) { run_until(stream, stream->done + stream->queue.size()); }

cudaError_t enqueue(cudaStream_t stream, std::function<void()> work) {
  const std::lock_guard lock(mutex);
  // 1 is the default stream, which only a consumer of DLPack names.
  if (uintptr_t(stream) == 1) return work(), cudaSuccess;
  if (!stream || stream->device != current_device) return fail(cudaErrorInvalidResourceHandle);
  stream->queue.push_back(std::move(work));
  if (stream->runs_at_once) run_all(stream);
  return cudaSuccess;
}

bool is_on_device(const void* address) {
  const auto after = blocks.upper_bound(static_cast<const char*>(address));
  return after != blocks.begin() && address < std::prev(after)->first + std::prev(after)->second;
}

cudaError_t outcome() {
  if (!failure) return cudaSuccess;
  last_failure = std::exchange(failure, nullptr);
  return fail(cudaErrorLaunchFailure);
}

}  // namespace

extern "C" cudaStream_t emulator_new_stream(int device, bool runs_at_once) {
  const std::lock_guard lock(mutex);
  return streams.emplace_back(new CUstream_st{device, runs_at_once, {}});
}

extern "C" void emulator_run(cudaStream_t stream) {
  const std::lock_guard lock(mutex);
  run_all(stream);
}

extern "C" size_t emulator_blocks_in_use() { return blocks.size(); }

cudaError_t cudaGetLastError() { return std::exchange(last_error, cudaSuccess); }

const char* cudaGetErrorString(cudaError_t error) {
  const char* const texts[] = {"no error", "out of memory", "invalid configuration",
                               "the stream is not of the current device", last_failure};
  return texts[error];
}

cudaError_t cudaGetDeviceCount(int* count) { return *count = 2, cudaSuccess; }
cudaError_t cudaGetDevice(int* device) { return *device = current_device, cudaSuccess; }
cudaError_t cudaSetDevice(int device) { return current_device = device, cudaSuccess; }

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, int) {
  return *stream = emulator_new_stream(current_device, false), cudaSuccess;
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  const std::lock_guard lock(mutex);
  ++emulator_waits;
  run_all(stream);
  return outcome();
}

cudaError_t cudaDeviceSynchronize() {
  const std::lock_guard lock(mutex);
  ++emulator_waits;
  for (const cudaStream_t each : streams) run_all(each);
  return outcome();
}

cudaError_t cudaMallocAsync(void** data, size_t bytes, cudaStream_t) {
  const std::lock_guard lock(mutex);
  if (bytes > kCapacity) return fail(cudaErrorMemoryAllocation);
  ++emulator_allocations;
  if (bytes > kLargestFilled) {
    *data = mmap(nullptr, bytes, PROT_READ | PROT_WRITE,
                 MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (*data == MAP_FAILED) return fail(cudaErrorMemoryAllocation);
  } else {
    if (posix_memalign(data, kAlignment, bytes)) return fail(cudaErrorMemoryAllocation);
    std::memset(*data, 0xff, bytes);
  }
  blocks[static_cast<char*>(*data)] = bytes;
  return cudaSuccess;
}

cudaError_t cudaFreeAsync(void* data, cudaStream_t stream) {
  return enqueue(stream, [data] {
    const size_t bytes = blocks.extract(static_cast<char*>(data)).mapped();
    bytes > kLargestFilled ? void(munmap(data, bytes)) : std::free(data);
  });
}

cudaError_t cudaHostAlloc(void** data, size_t bytes, int) {
  return *data = std::malloc(bytes), cudaSuccess;
}

cudaError_t cudaMemcpyAsync(void* target, const void* source, size_t bytes, int,
                            cudaStream_t stream) {
  const std::lock_guard lock(mutex);
  emulator_downloads += is_on_device(source) && !is_on_device(target);
  return enqueue(stream, [=] { std::memcpy(target, source, bytes); });
}

cudaError_t cudaMemsetAsync(void* target, int byte, size_t bytes, cudaStream_t stream) {
  return enqueue(stream, [=] { std::memset(target, byte, bytes); });
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, int) {
  return *event = new CUevent_st{}, cudaSuccess;
}
cudaError_t cudaEventDestroy(cudaEvent_t event) { return delete event, cudaSuccess; }

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
  const std::lock_guard lock(mutex);
  return *event = {stream, stream->done + stream->queue.size()}, cudaSuccess;
}

cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, int) {
  return enqueue(stream, [own = *event] { run_until(own.stream, own.position); });
}

cudaError_t emulator::launch(const void* kernel, dim3 grid, dim3 block, size_t parameter_bytes,
                             cudaStream_t stream, std::function<void()> body) {
  const bool is_flat = grid.y * grid.z * block.y * block.z == 1;
  if (!is_flat || !grid.x || !block.x || block.x > 1024 || parameter_bytes > kLargestParameters) {
    return fail(cudaErrorInvalidConfiguration);
  }
  ++emulator_launches;
  return enqueue(stream, [=, is_reversed = emulator_is_reversed] {
    if (const char* mistake = run_blocks(kernel, grid, block, is_reversed, body)) failure = mistake;
  });
}
