#include "opwright/tensor.h"

#include <algorithm>
#include <cstdlib>

#include "core/allocator.h"
#include "core/backends.h"
#include "core/inspection/inspection.h"
#include "core/proxy.h"
#include "core/tensor_memory.h"
#include "opwright/detail/thread_state.h"

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
#endif

namespace opwright {
namespace detail {
namespace {

void set_geometry(TensorImpl& self, const Shape& shape, const IntArray& strides, DType dtype) {
  if (strides.size() != shape.size()) {
    throw ValueError("shape ", shape, " and strides ", strides, " differ in length");
  }
  self.numel = numel_of(shape);
  self.meta = MetaTensor(shape, dtype);
  // A stride that is never stepped along is made the contiguous one, so that it is always small.
  self.strides = contiguous_strides(shape);
  self.contiguous = true;
  for (size_t i = 0; i < shape.size() && self.numel > 0; ++i) {
    if (shape[i] == 1 || strides[i] == self.strides[i]) continue;
    self.strides[i] = strides[i];
    self.contiguous = false;
  }
}

// A small buffer follows its Storage in one block, this far in. AddressSanitizer gets a gap to
// watch between the two.
constexpr size_t kStorageHeader = kCachesMemory ? 64 : 128;
static_assert(sizeof(Storage) <= kStorageHeader);

[[gnu::always_inline]] inline Ref<Storage> cpu_storage(size_t bytes) {
  const bool is_small = kStorageHeader + bytes <= kLargestPooled;
  Ref<Storage> storage(is_small ? ::new (pool_allocate(kStorageHeader + bytes)) Storage
                                : new Storage);
  if (is_small) {
    storage->data = reinterpret_cast<char*>(storage.get()) + kStorageHeader;
    storage->holds_data = true;
#ifdef __SANITIZE_ADDRESS__
    ASAN_POISON_MEMORY_REGION(storage.get() + 1, kStorageHeader - sizeof(Storage));
#endif
  } else {
    storage->data = static_cast<char*>(allocate_buffer(bytes));
    storage->release_data = [](Storage& dead) { free_buffer(dead.data, dead.bytes); };
  }
  storage->bytes = bytes;
  return storage;
}

void free_on_device(Storage& dead) {
  static_cast<Backend*>(dead.owner)->deallocate(dead.data, std::max<size_t>(dead.bytes, 1));
}

[[gnu::noinline]] Ref<Storage> device_storage(size_t bytes, Place place) {
  Backend& backend = backend_of(place);
  Ref<Storage> storage(new Storage);
  storage->data = static_cast<char*>(backend.allocate(std::max<size_t>(bytes, 1)));
  if (!storage->data) throw MemoryError("cannot allocate ", bytes, " bytes on ", place);
  storage->bytes = bytes;
  storage->owner = &backend;
  storage->release_data = free_on_device;
  return storage;
}

// Counts the bytes for a profile. Gives a guarded buffer under an Inspection, and else null.
[[gnu::noinline, gnu::cold]] Ref<Storage> watched_storage(const MetaTensor& meta, size_t bytes,
                                                          Place place) {
  if (process_mode() & kProfilingSomewhere) bytes_allocated() += bytes;
  const Inspection* inspection = Inspection::current();
  if (!inspection || place != Place::cpu()) return {};
  return inspection->allocate(meta.pattern() ? meta.values_shape() : meta.shape(), meta.dtype(),
                              bytes);
}

}  // namespace

void share_buffer(TensorImpl& self, const TensorImpl& source) {
  self.contiguous = source.contiguous;
  self.data = source.data;
  self.storage = source.storage;
  if (source.proxy || self.proxy) self.proxy = source.proxy;
  self.epoch = self.storage ? self.storage->epoch : 0;
}

const TensorImpl undefined_tensor{};

Reach reach_of(const Shape& shape, const IntArray& strides) {
  constexpr int64_t kLimit = int64_t{1} << 52;
  Reach reach;
  for (size_t i = 0; i < shape.size(); ++i) {
    int64_t span;
    if (__builtin_mul_overflow(shape[i] - 1, strides[i], &span) || span > kLimit ||
        span < -kLimit) {
      throw ValueError("strides ", strides, " are too large for shape ", shape);
    }
    (span < 0 ? reach.low : reach.high) += span;
  }
  return reach;
}

template <>
void destroy<Storage>(RefCounted* object) noexcept {
  auto* storage = static_cast<Storage*>(object);
  if (storage->sharing) free_sharing(storage->sharing);
  if (storage->holds_data) return pool_free(storage, kStorageHeader + storage->bytes);
  if (storage->release_data) storage->release_data(*storage);
  delete storage;
}

template <>
void destroy<TensorImpl>(RefCounted* object) noexcept {
  auto* self = static_cast<TensorImpl*>(object);
  if (self->is_saved && !self->storage->unique()) forget_save(*self);
  delete self;
}

void throw_bad_read(const TensorImpl& tensor, DType wanted) {
  if (!tensor.meta) throw TypeError("a tensor is needed, but it is absent (None)");
  if (tensor.proxy) throw RuntimeError(tensor.proxy->why_no_data());
  if (tensor.meta.layout() != Layout::dense) {
    throw TypeError("a dense tensor is needed, but this one is ", name_of(tensor.meta.layout()),
                    "; to_dense() converts it");
  }
  if (tensor.meta.dtype() != wanted) {
    throw TypeError("a ", wanted, " tensor is needed, but the one of shape ", tensor.meta.shape(),
                    " is ", tensor.meta.dtype());
  }
  throw RuntimeError(tensor.place == Place::meta()
                         ? "a tensor on the meta back end has no data"
                         : "only this tensor's shape was saved (no_need_buffer), not its data");
}

Tensor hollow(const MetaTensor& meta, Place place) {
  const Shape& shape = meta.shape();
  const int64_t numel = numel_of(shape);
  Tensor tensor = TensorAccess::adopt(new TensorImpl(meta, shape, numel, place));
  TensorImpl& self = impl(tensor);
  int64_t stride = 1;
  for (size_t i = shape.size(); i-- > 0;) {
    self.strides[i] = stride;
    if (shape[i] > 0) stride *= shape[i];
  }
  return tensor;
}

Tensor allocate(const MetaTensor& meta, Place place) {
  Tensor tensor = hollow(meta, place);
  if (place == Place::meta()) return tensor;
  TensorImpl& self = impl(tensor);
  const int64_t stored = meta.pattern() ? numel_of(meta.values_shape()) : self.numel;
  const size_t bytes = stored * size_of(meta.dtype());
  if (process_mode() & kWatchesKernels) self.storage = watched_storage(meta, bytes, place);
  if (!self.storage) {
    self.storage = place == Place::cpu() ? cpu_storage(bytes) : device_storage(bytes, place);
  }
  self.data = self.storage->data;
  return tensor;
}

Tensor allocate_like(const TensorImpl& model) {
  Tensor tensor =
      TensorAccess::adopt(new TensorImpl(model.meta, model.strides, model.numel, model.place));
  TensorImpl& self = impl(tensor);
  self.storage = cpu_storage(model.numel * size_of(model.meta.dtype()));
  self.data = self.storage->data;
  return tensor;
}

[[gnu::flatten]] Tensor alias(const Tensor& tensor) {
  const TensorImpl& source = impl(tensor);
  Tensor result =
      TensorAccess::adopt(new TensorImpl(source.meta, source.strides, source.numel, source.place));
  share_buffer(impl(result), source);
  impl(result).is_view = true;
  return result;
}

Tensor relabel(const Tensor& tensor, const MetaTensor& meta) {
  Tensor result = hollow(meta, tensor.place());
  TensorImpl& self = impl(result);
  self.data = impl(tensor).data;
  self.storage = impl(tensor).storage;
  self.epoch = impl(tensor).epoch;
  self.is_view = true;
  return result;
}

Tensor adopt_memory(const Shape& shape, const IntArray& strides, DType dtype,
                    ForeignMemory memory) {
  Ref<Storage> storage(new Storage);
  storage->owner = memory.owner;
  storage->release_data = memory.release;
  storage->read_only = memory.read_only;
  Tensor tensor = TensorAccess::adopt(new TensorImpl);
  TensorImpl& self = impl(tensor);
  set_geometry(self, shape, strides, dtype);
  if (self.numel == 0) return Tensor::empty(shape, dtype, memory.place);
  const auto item = static_cast<int64_t>(size_of(dtype));
  if (reinterpret_cast<uintptr_t>(memory.data) % item != 0) {
    throw ValueError("the data is not aligned for ", dtype, ", so it can only be copied");
  }
  const Reach reach = reach_of(shape, self.strides);
  self.data = static_cast<char*>(memory.data);
  storage->data = self.data + reach.low * item;
  storage->bytes = (reach.high - reach.low + 1) * item;
  self.storage = std::move(storage);
  self.place = memory.place;
  return tensor;
}

bool shares_memory(const Tensor& a, const Tensor& b) {
  if (!a || !b || !impl(a).storage || !impl(b).storage || a.place() != b.place()) return false;
  const Storage& first = *impl(a).storage;
  const Storage& second = *impl(b).storage;
  const auto start = [](const Storage& storage) { return uintptr_t(storage.data); };
  return &first == &second || (start(first) < start(second) + second.bytes &&
                               start(second) < start(first) + first.bytes);
}

bool is_sole_owner(const Tensor& tensor) {
  const TensorImpl& self = impl(tensor);
  return self.unique() && self.contiguous && !self.requires_grad && self.has_dense_data() &&
         self.storage->unique() &&
         (!self.storage->owner || self.storage->release_data == free_on_device) &&
         self.storage->bytes == self.numel * size_of(tensor.dtype());
}

bool is_writable(const Tensor& tensor) {
  const TensorImpl& self = impl(tensor);
  if (self.storage && self.storage->read_only) return false;
  if (self.contiguous) return true;
  SmallVector<std::pair<int64_t, int64_t>, 6> axes;
  for (int64_t i = 0; i < tensor.rank(); ++i) {
    if (tensor.shape()[i] > 1) axes.push_back({std::abs(self.strides[i]), tensor.shape()[i]});
  }
  std::sort(axes.begin(), axes.end());
  int64_t span = 0;
  for (const auto& [stride, size] : axes) {
    if (stride <= span) return false;
    span += stride * (size - 1);
  }
  return true;
}

void expect_writable(const char* argument, const Tensor& tensor) {
  if (is_writable(tensor)) return;
  const TensorImpl& self = impl(tensor);
  if (self.storage && self.storage->read_only) {
    throw ValueError(argument, " is written in place, but its memory is read-only");
  }
  throw ValueError(argument, " is written in place, but its elements overlap in memory (shape ",
                   tensor.shape(), ", strides ", self.strides, "); use contiguous() first");
}

}  // namespace detail

Tensor Tensor::empty(const Shape& shape, DType dtype, Place place) {
  if (dtype == DType::undefined) throw TypeError("a tensor needs a dtype, but it is undefined");
  return detail::allocate(MetaTensor(shape, dtype), place.defined() ? place : Place::cpu());
}

Tensor Tensor::as_strided(const Shape& shape, const IntArray& strides, int64_t offset) const {
  if (!defined() || pattern()) detail::throw_bad_read(state(), dtype());
  Tensor view = detail::alias(*this);
  detail::TensorImpl& self = *view.impl_;
  detail::set_geometry(self, shape, strides, dtype());
  self.views_graph = impl_->views_graph || impl_->requires_grad;
  self.detached = impl_->detached || (detail::thread_state().mode & detail::kNoGrad);
  if (self.numel == 0 || !self.data) return view;
  const auto item = static_cast<int64_t>(size_of(dtype()));
  const int64_t first = (self.data - self.storage->data) / item;
  const auto capacity = static_cast<int64_t>(self.storage->bytes) / item;
  const detail::Reach reach = detail::reach_of(shape, self.strides);
  if (offset < -first - reach.low || offset >= capacity - first - reach.high) {
    throw ValueError("a view of shape ", shape, " with strides ", strides, " at offset ", offset,
                     " leaves its buffer");
  }
  self.data += offset * item;
  return view;
}

Tensor Tensor::detach() const {
  if (!defined()) return {};
  Tensor view = detail::alias(*this);
  view.impl_->detached = true;
  if (impl_->proxy) view.impl_->proxy = impl_->proxy->detached();
  return view;
}

}  // namespace opwright
