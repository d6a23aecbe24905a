// A device whose addresses the CPU cannot follow, and whose work runs later on its own thread.
#pragma once

#include <atomic>
#include <condition_variable>
#include <deque>
#include <functional>
#include <mutex>
#include <thread>

#include "opwright/backend.h"

namespace toy {

// Turns a device address into a real one, and back. Reading a device address is a segfault.
template <typename T>
T* mapped(T* address) {
  return reinterpret_cast<T*>(reinterpret_cast<uintptr_t>(address) ^ (uintptr_t{1} << 54));
}

class Device : public opwright::Backend {
 public:
  Device();
  ~Device() override;

  void* allocate(size_t bytes) override;
  void deallocate(void* data, size_t bytes) noexcept override;
  void copy_from_cpu(void* target, const void* source, size_t bytes) override;
  void copy_to_cpu(void* target, const void* source, size_t bytes) override;
  void copy_within(void* target, const void* source, size_t bytes) override;
  bool convert(const opwright::Tensor& source, opwright::Tensor* target) override;
  void synchronize() override;

  void launch(std::function<void()> kernel);
  // While it is held, the queue runs nothing.
  void hold(bool held);

  std::atomic<int64_t> live_buffers{0};
  std::atomic<int64_t> kernels_run{0};

 private:
  void enqueue(std::function<void()> work);
  void serve();

  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<std::function<void()>> queue_;
  std::exception_ptr error_;
  bool held_ = false;
  bool stopping_ = false;
  std::thread worker_;  // last, as it uses the members above from its start
};

inline Device& device_of(opwright::Place place) {
  return static_cast<Device&>(opwright::backend_of(place));
}

// Where element `index` of `shape` lies in a tensor with these sizes and strides, broadcast to it.
int64_t offset_of(int64_t index, const opwright::Shape& shape, const opwright::Shape& sizes,
                  const opwright::IntArray& strides);

void register_own_kernels(opwright::Place place);

}  // namespace toy
