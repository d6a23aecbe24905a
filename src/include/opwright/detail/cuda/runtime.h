// Between a library that nvcc has compiled and the runtime, which is built without CUDA.
#pragma once

#include "opwright/context.h"
#include "opwright/detail/cuda/plan.h"
#include "opwright/detail/sweeps.h"
#include "opwright/device.h"

namespace opwright::detail::cuda {

using Stream = CUstream_st*;

inline constexpr int kMostElementwiseDims = 8;

// One element function over some tensors, or over each of several sets of them that lie alike.
struct Elementwise {
  // The last size is each member's own.
  Shape outer_sizes;
  std::vector<int64_t> lengths;
  // For the inputs and then the outputs. One that is absent has null for its data.
  std::vector<DType> dtypes;
  std::vector<IntArray> byte_strides;
  std::vector<char*> data;
};

struct ElementwiseKernel {
  void (*launch)(const void* element, const Elementwise& work, Stream stream);
  const void* element;
  size_t element_bytes;
  // What it computes in, and what it takes each input as.
  DType dtype;
  Span<DType> input_dtypes;
};

struct StageKernel {
  void (*launch)(const void* elements, const PackedPlan& plan, int64_t blocks, Stream stream);
  const void* elements;
  DType dtype;
  // Whether an element function may find that float32 is too narrow.
  bool may_overflow;
};

// An index that was out of range. It lies in the CPU's memory, so that a look costs nothing.
struct Fault {
  const Op* op;
  int64_t size;
  int64_t position;
  int input;
  int is_set;
};

// Looks for positions that are out of range. It then makes the outputs NaN, as the error is late.
struct IndexCheck {
  static constexpr int kMostOutputs = 16;

  // A float64 is the worst that a kernel has met, or -inf.
  const char* positions;
  DType dtype;
  int64_t count;
  Fault fault;
  Fault* record;
  int* restart;
  char* outputs[kMostOutputs];
  int64_t output_bytes[kMostOutputs];
};

// CUDA's own calls, and the kernels that belong to no op. All work on the current device.
class Driver {
 public:
  // Throws RuntimeError if there is no driver.
  virtual int device_count() const = 0;
  // Returns the device that was current.
  virtual int swap_device(int device) const = 0;
  virtual Stream new_stream() const = 0;
  virtual Fault* new_fault_record() const = 0;
  virtual void* allocate(size_t bytes, Stream stream) const = 0;
  virtual void free(void* data, Stream stream) const = 0;
  virtual void copy(void* target, const void* source, size_t bytes, Stream stream) const = 0;
  // As a kernel's parameters, which a graph captures too.
  virtual void upload(void* target, const void* source, size_t bytes, Stream stream) const = 0;
  virtual void zero(void* target, size_t bytes, Stream stream) const = 0;
  virtual void wait(Stream stream) const = 0;
  virtual void wait_for_device() const = 0;
  // Work that `later` is given from now on waits for what `earlier` has been given.
  virtual void order(Stream later, Stream earlier) const = 0;

  // A copy that holds every value of `source` on its way.
  virtual ElementwiseKernel conversion(DType source) const = 0;
  // A stage's kernel in float64, with no element functions.
  virtual StageKernel plain_stage() const = 0;
  // Sets the flag if any element is NaN, or beyond the limit in size.
  virtual void flag_beyond(const char* data, DType dtype, int64_t count, double limit, int* flag,
                           Stream stream) const = 0;
  virtual void check_index(const IndexCheck& check, Stream stream) const = 0;
  // Puts each one's result, as a double, in its `top`.
  virtual void finish_segments(Segment* segments, int64_t count, Fold fold, int addend_bits,
                               Stream stream) const = 0;

 protected:
  ~Driver() = default;
};

// The first driver serves the whole process. Returns the place that holds every device's kernels.
Place install(const Driver& driver);

// Each library has these two, over its own copy of CUDA's runtime.
[[gnu::visibility("hidden")]] Place set_up();
[[gnu::visibility("hidden")]] void throw_launch_error();

// Makes a device current, and throws what its earlier work has found.
class Entered {
 public:
  explicit Entered(Place place);
  Entered(const Entered&) = delete;
  ~Entered();

 private:
  int before_;
};

template <auto kKernel>
struct OnDevice;

template <typename... Params, void (*kKernel)(const Context&, Params...)>
struct OnDevice<kKernel> {
  static void run(const Context& ctx, Params... arguments) {
    const Entered entered(ctx.place());
    kKernel(ctx, arguments...);
    throw_launch_error();
  }
};

template <typename Function, Function* kKernel>
void add_if_defined(Kernel<Function>& table, Place place, DType dtype) {
  Function* const volatile kernel = kKernel;
  if (kernel) table.add(place, {dtype, OnDevice<kKernel>::run});
}

// As `run_loops` and `copy_or_sum`.
void run_kernel(const Context& ctx, const ElementwiseKernel& kernel, Span<const Tensor*> inputs,
                Span<Tensor*> outputs);
void copy_or_sum(const Context& ctx, const Tensor& input, Tensor* output);

// Only the device knows whether float32 has served. So while this lives, the thread's next call of
// a schedule takes effect only if it has not.
class Restart {
 public:
  explicit Restart(Tensor flag);
  Restart(const Restart&) = delete;
  ~Restart();

  bool is_possible() const { return flag_.defined(); }

 private:
  const Tensor flag_;
};

Restart launch_schedule(const Context& ctx, const SweepCall& call, const StageKernel& kernel);

}  // namespace opwright::detail::cuda
