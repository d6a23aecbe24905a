// A place's memory and copies. opwright/backend.h adds its kernels.
#pragma once

#include <memory>

#include "opwright/tensor.h"

namespace opwright {

// One device. Its kernels and copies may run later than they are called, but in that order.
// Any thread may call these.
class Backend {
 public:
  virtual ~Backend();

  // Aligned for every dtype, and never null. `bytes` is at least 1. Throws MemoryError.
  virtual void* allocate(size_t bytes) = 0;
  // Work that was called earlier may not have used the memory yet.
  virtual void deallocate(void* data, size_t bytes) noexcept = 0;

  // Must have finished with `source` when it returns.
  virtual void copy_from_cpu(void* target, const void* source, size_t bytes) = 0;
  // Waits for earlier work, and has filled `target` when it returns.
  virtual void copy_to_cpu(void* target, const void* source, size_t bytes) = 0;
  // Between two ranges on this device that do not overlap. By default it goes through the CPU.
  virtual void copy_within(void* target, const void* source, size_t bytes);
  // As Context::copy, for dense tensors on this device with any strides and dtypes. Returns false
  // to have it done through the CPU, as the default does.
  virtual bool convert(const Tensor& source, Tensor* target);
  // The same for Context::sum_to. Neither tensor is empty.
  virtual bool sum_to(const Tensor& source, Tensor* target);
  // For the check on NaNs, which copies a floating tensor to the CPU unless this says yes.
  virtual bool is_surely_finite(const Tensor& tensor);

  // Waits for all earlier work, and throws its errors.
  virtual void synchronize() {}
};

// Throws ValueError if the name is taken, or is not made of letters, digits, `_` and `:`.
// A back end that is refused is destroyed at once; one that is registered is never destroyed.
Place register_backend(const std::string& name, std::unique_ptr<Backend> backend);
// For a kernel to reach its device: backend_of(ctx.place()). Throws ValueError for cpu and meta.
Backend& backend_of(Place place);

namespace detail {
struct Setup {
  explicit Setup(void (*function)());
};
}  // namespace detail

}  // namespace opwright

// Has `void function()` called once: when Python imports the library, or when a C++ program next
// names a place. Unlike a static initialiser, it may throw.
#define OPWRIGHT_ON_LOAD(function) \
  static const ::opwright::detail::Setup opwright_setup_##function(function)
