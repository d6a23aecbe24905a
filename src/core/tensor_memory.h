// Giving a tensor memory, and telling who else has that memory.
#pragma once

#include "opwright/tensor.h"

namespace opwright::detail {

// Below this many elements, letting go of the interpreter's lock costs more than it gives.
inline constexpr int64_t kLongWork = 1 << 16;

Tensor allocate(const MetaTensor& meta, Place place);
// The same for a dense and contiguous CPU tensor's shape and dtype, with nothing to work out.
Tensor allocate_like(const TensorImpl& model);
// The same elements under a new handle, with no history.
Tensor alias(const Tensor& tensor);
// The shape, dtype and place, with no data.
Tensor hollow(const MetaTensor& meta, Place place);
// The same contiguous elements, described by another meta.
Tensor relabel(const Tensor& tensor, const MetaTensor& meta);

// The lowest and highest element offsets that a non-empty tensor reaches.
struct Reach {
  int64_t low = 0;
  int64_t high = 0;
};
Reach reach_of(const Shape& shape, const IntArray& strides);

struct ForeignMemory {
  void* data;
  bool read_only;
  void* owner;
  void (*release)(Storage&);
  Place place = Place::cpu();
};
// A tensor over memory that `memory.owner` keeps alive. Releases it on failure too.
Tensor adopt_memory(const Shape& shape, const IntArray& strides, DType dtype, ForeignMemory memory);

// Defined by autograd, which makes them.
void free_sharing(Sharing* sharing) noexcept;

// Points a tensor at the memory and proxy of another, whose geometry it has.
void share_buffer(TensorImpl& self, const TensorImpl& source);

// Autograd defines these two, as the history must follow what a Call does in place.
// Throws RuntimeError if giving the tensor other memory would part it from a view or an array.
void expect_movable(const char* argument, const Tensor& tensor);
// Makes the handle `target` mean the elements of `source`. A leaf keeps its hooks and grad. Throws
// before anything changes, or has backward throw, where autograd could not follow.
void rebind(const Tensor& target, const Tensor& source);

inline bool same_tensor(const Tensor& a, const Tensor& b) {
  return TensorAccess::get(a) == TensorAccess::get(b);
}
inline bool same_elements(const Tensor& a, const Tensor& b) {
  return impl(a).data == impl(b).data && a.dtype() == b.dtype() && a.shape() == b.shape() &&
         a.strides() == b.strides();
}
// Whether the two buffers overlap. Separate imports of one array do.
bool shares_memory(const Tensor& a, const Tensor& b);
inline uint32_t saves_of(const Storage& storage) {
  return __atomic_load_n(&storage.saves, __ATOMIC_RELAXED);
}
inline void forget_save(TensorImpl& self) {
  self.is_saved = false;
  __atomic_fetch_sub(&self.storage->saves, 1, __ATOMIC_RELAXED);
}
// Whether a base, a view or an export has this tensor's buffer. What backward saved does not count.
inline bool has_other_handles(const Tensor& tensor) {
  const Storage* storage = impl(tensor).storage.get();
  return storage && storage->references() > saves_of(*storage) + !impl(tensor).is_saved;
}
// Whether nothing else can see this tensor's elements, so that they are free to reuse.
bool is_sole_owner(const Tensor& tensor);
// Makes backward refuse what was saved of this memory before.
inline void count_write(const Tensor& tensor) {
  if (const auto& storage = impl(tensor).storage) ++storage->version;
}
// Whether every element can be written on its own.
bool is_writable(const Tensor& tensor);
// Throws ValueError if not.
void expect_writable(const char* argument, const Tensor& tensor);

}  // namespace opwright::detail
