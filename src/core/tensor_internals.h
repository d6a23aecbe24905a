// Ways of making and comparing tensors that only the runtime uses.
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
// Zeros in the layout and pattern of `meta`.
Tensor zeros_like(const MetaTensor& meta, Place place);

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
};
// A CPU tensor over memory that `memory.owner` keeps alive. Releases it on failure too.
Tensor adopt_memory(const Shape& shape, const IntArray& strides, DType dtype, ForeignMemory memory);

// Makes the handle `target` mean the elements of `source`. Its history stays if it can.
void rebind(const Tensor& target, const Tensor& source);

inline bool same_tensor(const Tensor& a, const Tensor& b) {
  return TensorAccess::get(a) == TensorAccess::get(b);
}
// Whether the two buffers overlap. Separate imports of one array do.
bool shares_memory(const Tensor& a, const Tensor& b);
// Whether nothing else can see this tensor's elements, so that they are free to reuse.
bool is_sole_owner(const Tensor& tensor);
// Makes backward refuse what was saved of this memory before.
inline void count_write(const Tensor& tensor) {
  if (const auto& storage = impl(tensor).storage) ++storage->version;
}
// Throws ValueError unless every element can be written on its own.
void expect_writable(const char* argument, const Tensor& tensor);

}  // namespace opwright::detail
