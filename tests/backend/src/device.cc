#include "device.h"

#include <cstdlib>
#include <cstring>

namespace toy {

using namespace opwright;

constexpr size_t kCapacity = size_t{1} << 28;

Device::Device() : worker_([this] { serve(); }) {}

Device::~Device() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
    changed_.notify_all();
  }
  worker_.join();
}

void* Device::allocate(size_t bytes) {
  void* data = bytes <= kCapacity ? std::malloc(bytes) : nullptr;
  if (!data) throw MemoryError("toy has no room for ", bytes, " bytes");
  // NaNs, so that reading what was never written shows.
  std::memset(data, 0xff, bytes);
  ++live_buffers;
  return mapped(data);
}

void Device::deallocate(void* data, size_t bytes) noexcept {
  enqueue([=] {
    std::memset(mapped(data), 0xff, bytes);
    std::free(mapped(data));
    --live_buffers;
  });
}

void Device::copy_from_cpu(void* target, const void* source, size_t bytes) {
  const std::string staged(static_cast<const char*>(source), bytes);
  enqueue([=] { std::memcpy(mapped(target), staged.data(), bytes); });
}

void Device::copy_to_cpu(void* target, const void* source, size_t bytes) {
  enqueue([=] { std::memcpy(target, mapped(source), bytes); });
  synchronize();
}

void Device::copy_within(void* target, const void* source, size_t bytes) {
  enqueue([=] { std::memcpy(mapped(target), mapped(source), bytes); });
}

// Only float32, so that the tests take the way through the CPU too.
bool Device::convert(const Tensor& source, Tensor* target) {
  if (source.dtype() != DType::float32 || target->dtype() != DType::float32) return false;
  enqueue([from = source.data<float>(), sizes = source.shape(), steps = source.strides(),
           to = target->data<float>(), shape = target->shape(), strides = target->strides()] {
    for (int64_t i = 0; i < numel_of(shape); ++i) {
      mapped(to)[offset_of(i, shape, shape, strides)] =
          mapped(from)[offset_of(i, shape, sizes, steps)];
    }
  });
  return true;
}

void Device::synchronize() {
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [&] { return queue_.empty(); });
  if (error_) std::rethrow_exception(std::exchange(error_, nullptr));
}

void Device::launch(std::function<void()> kernel) {
  enqueue([this, kernel] {
    kernel();
    ++kernels_run;
  });
}

void Device::hold(bool held) {
  const std::lock_guard lock(mutex_);
  held_ = held;
  changed_.notify_all();
}

void Device::enqueue(std::function<void()> work) {
  const std::lock_guard lock(mutex_);
  queue_.push_back(std::move(work));
  changed_.notify_all();
}

void Device::serve() {
  for (std::unique_lock lock(mutex_);;) {
    changed_.wait(lock, [&] { return stopping_ || (!held_ && !queue_.empty()); });
    if (stopping_) return;
    const std::function<void()> work = std::move(queue_.front());
    std::exception_ptr error;
    lock.unlock();
    try {
      work();
    } catch (...) {
      error = std::current_exception();
    }
    lock.lock();
    if (!error_) error_ = error;
    queue_.pop_front();
    if (queue_.empty()) changed_.notify_all();
  }
}

int64_t offset_of(int64_t index, const Shape& shape, const Shape& sizes, const IntArray& strides) {
  int64_t offset = 0;
  for (size_t back = 1; back <= sizes.size(); ++back) {
    const size_t axis = sizes.size() - back;
    if (sizes[axis] != 1) offset += index % shape[shape.size() - back] * strides[axis];
    index /= shape[shape.size() - back];
  }
  return offset;
}

}  // namespace toy
