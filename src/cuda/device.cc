#include "cuda/device.h"

#include <atomic>
#include <cfloat>
#include <cstdio>

#include "core/strided.h"
#include "cuda/launch.h"

namespace opwright {
namespace detail::cuda {
namespace {

// Up to this, a copy to the device travels as a kernel's parameters, and so never waits.
constexpr size_t kLargestUpload = 3968;

std::atomic<const Driver*> installed = nullptr;
thread_local Lender* innermost = nullptr;
thread_local int quiet_scopes = 0;

// For where nothing may throw. CUDA repeats a lasting error at its next call.
template <typename Work>
void ignoring_errors(const Work& work) noexcept {
  try {
    work();
  } catch (const Error&) {
  }
}

void expect_device(int number) {
  static const int count = driver().device_count();
  if (number >= count)
    throw ValueError("there is no cuda:", number, ", as CUDA has ", count, " devices");
}

int enter(int number) {
  expect_device(number);
  return driver().swap_device(number);
}

}  // namespace

const Driver& driver() { return *installed; }

Place install(const Driver& given) {
  const Driver* none = nullptr;
  if (installed.compare_exchange_strong(none, &given)) {
    register_cuda([](int number) -> std::unique_ptr<Backend> {
      if (number > 0) expect_device(number);
      return std::make_unique<Device>(number);
    });
  }
  return cuda_place(0);
}

Current::Current(int number) : number_(number), before_(enter(number)) {}

Current::~Current() {
  if (before_ != number_) ignoring_errors([&] { driver().swap_device(before_); });
}

Entered::Entered(Place place) {
  Device& device = Device::of(place);
  device.throw_fault();
  before_ = enter(device.number());
}

Entered::~Entered() {
  ignoring_errors([&] { driver().swap_device(before_); });
}

Lender::Lender(Place place, Stream stream)
    : place_(place), stream_(stream), before_(std::exchange(innermost, this)) {}

Lender::~Lender() { innermost = before_; }

Lender* Lender::of(Place place) {
  return innermost && innermost->place_ == place ? innermost : nullptr;
}

Device& Device::of(Place place) {
  if (!is_cuda(place)) throw ValueError(place, " is not a CUDA device");
  return static_cast<Device&>(backend_of(place));
}

Stream Device::stream() {
  if (const Lender* lender = Lender::of(place())) return lender->stream();
  const std::lock_guard lock(mutex_);
  if (!own_stream_) {
    const Current current(number_);
    own_stream_ = driver().new_stream();
  }
  return own_stream_;
}

Fault* Device::fault_record() {
  const std::lock_guard lock(mutex_);
  return fault_ ? fault_ : fault_ = driver().new_fault_record();
}

void Device::throw_fault() {
  const std::lock_guard lock(mutex_);
  if (quiet_scopes || !fault_ || !__atomic_load_n(&fault_->is_set, __ATOMIC_ACQUIRE)) return;
  const Fault fault = *fault_;
  __atomic_store_n(&fault_->is_set, 0, __ATOMIC_RELEASE);
  const Op& op = *fault.op;
  throw IndexError("in an earlier call of ", op.name, " on ", place(), ", ",
                   op.inputs[fault.input].name, " held ", fault.position, ", but the positions on ",
                   op.shapes->axes[op.shapes->tensors[fault.input].positions_on].name,
                   " are in [0, ", fault.size, ")");
}

void Device::note_exported(const void* data) {
  const std::lock_guard lock(mutex_);
  if (const auto found = blocks_.find(data); found != blocks_.end())
    found->second.is_exported = true;
}

void Device::finish_work() noexcept {
  ignoring_errors([&] {
    // Not a lender's, in whose call the garbage collector may have brought us here.
    const Stream own = (std::lock_guard(mutex_), own_stream_);
    if (!own) return;
    const Current current(number_);
    driver().wait(own);
  });
}

void Device::expect_indices() {
  if (!Lender::of(place())) synchronize();
}

Device::Quiet::Quiet(Place place) {
  ++quiet_scopes;
  if (!is_cuda(place)) return;
  ignoring_errors([&] {
    const Current current(of(place).number_);
    driver().wait_for_device();
  });
}

Device::Quiet::~Quiet() { --quiet_scopes; }

void* Device::allocate(size_t bytes) {
  const Current current(number_);
  Lender* const lender = Lender::of(place());
  const Stream own = stream();
  const Loan loan = lender ? lender->lend(bytes) : Loan{driver().allocate(bytes, own)};
  if (!loan.data) throw MemoryError("cannot allocate ", bytes, " bytes on ", place());
  const std::lock_guard lock(mutex_);
  blocks_[loan.data] = {own, loan};
  return loan.data;
}

void Device::deallocate(void* data, size_t) noexcept {
  std::unique_lock lock(mutex_);
  const Block block = blocks_.extract(data).mapped();
  lock.unlock();
  if (block.loan.release) return block.loan.release(block.loan.owner);
  ignoring_errors([&] {
    const Current current(number_);
    if (block.is_exported) driver().wait_for_device();
    driver().free(data, block.stream);
  });
}

void Device::copy_from_cpu(void* target, const void* source, size_t bytes) {
  const Current current(number_);
  if (bytes <= kLargestUpload) return driver().upload(target, source, bytes, stream());
  driver().copy(target, source, bytes, stream());
  // The source may be another library's pinned memory, which CUDA would read later.
  driver().wait(stream());
}

void Device::copy_to_cpu(void* target, const void* source, size_t bytes) {
  copy_within(target, source, bytes);
  synchronize();
}

void Device::copy_within(void* target, const void* source, size_t bytes) {
  const Current current(number_);
  driver().copy(target, source, bytes, stream());
}

bool Device::convert(const Tensor& source, Tensor* target) {
  const Current current(number_);
  const Tensor spread =
      source.as_strided(target->shape(), broadcast_strides(source, target->shape()));
  const Tensor* const input = &spread;
  run_kernel(Context(place()), driver().conversion(source.dtype()), {&input, 1}, {&target, 1});
  return true;
}

bool Device::sum_to(const Tensor& source, Tensor* target) {
  const Current current(number_);
  return is_floating(source.dtype()) && add_up(Context(place()), source, *target);
}

bool Device::is_surely_finite(const Tensor& tensor) {
  const Current current(number_);
  const Context ctx(place());
  const Tensor flag = new_flag(ctx);
  flag_beyond(ctx, tensor, DBL_MAX, flag);
  return !flag.item().to<bool>();
}

void Device::synchronize() {
  // The profile asks every place, even one that has no driver.
  if (const std::lock_guard lock(mutex_); !own_stream_ && !Lender::of(place())) return;
  const Current current(number_);
  driver().wait(stream());
  throw_fault();
}

}  // namespace detail::cuda

CUstream_st* Context::stream() const { return detail::cuda::Device::of(place_).stream(); }

}  // namespace opwright
