// What a Tensor handle points to.
#pragma once

#include "opwright/detail/pool.h"
#include "opwright/detail/ref.h"
#include "opwright/meta_tensor.h"

namespace opwright::detail {

class Node;
class Proxy;
struct Sharing;
struct TensorAccess;

// A buffer. Views share it, and with it the counters.
struct Storage : RefCounted, Pooled {
  // How many of its references are tensors that were saved for backward.
  uint32_t saves = 0;
  char* data = nullptr;
  size_t bytes = 0;
  void (*release_data)(Storage&) = nullptr;
  void* owner = nullptr;
  // Owned. Null unless another library has had this memory.
  Sharing* sharing = nullptr;
  // Rises with every write, so that backward can tell that a saved tensor has changed.
  uint64_t version = 0;
  // Rises with every recorded write. A tensor that lags behind has an outdated history.
  uint32_t epoch = 0;
  bool read_only = false;
  // The buffer is part of the same allocation.
  bool holds_data = false;
  // It is, or has been, some tensor's grad.
  bool holds_grad = false;
};

// Whether a kernel's output holds a total already, which the kernel adds its result to.
enum class Adding : uint8_t {
  kNo,
  // It may use a temporary where that is quicker.
  kQuickly,
  kInPlace,
};

// One output of a node: where a tensor's gradient goes.
struct Edge {
  Ref<Node> node;
  uint32_t slot = 0;
};

// For a sparse tensor, `data` and `storage` are those of its values, which are contiguous.
struct TensorImpl : RefCounted, Pooled {
  TensorImpl() = default;
  TensorImpl(const MetaTensor& meta, const IntArray& strides, int64_t numel, Place place)
      : meta(meta), strides(strides), numel(numel), place(place) {}

  bool has_dense_data() const { return data && meta.layout() == Layout::dense; }

  uint32_t epoch = 0;
  MetaTensor meta;
  IntArray strides;
  int64_t numel = 0;
  char* data = nullptr;
  // Null on the meta back end, and for a tensor of which only the shape was saved.
  Ref<Storage> storage;
  Edge edge;
  // Set for a traced or sharded tensor, which has no data of its own.
  Ref<Proxy> proxy;
  Place place;
  bool contiguous = true;
  bool requires_grad = false;
  bool is_view = false;
  // A view of a tensor that requires a gradient, even if made under no_grad.
  bool views_graph = false;
  // A view that was cut from its base's history on purpose.
  bool detached = false;
  // It counts among its storage's saves.
  bool is_saved = false;
  Adding adding = Adding::kNo;
  // For a tensor that was saved in place of its cast: the dtype that backward takes it as.
  DType saved_for = DType::undefined;
};

template <>
void destroy<Storage>(RefCounted* object) noexcept;
template <>
void destroy<TensorImpl>(RefCounted* object) noexcept;
template <>
void destroy<Node>(RefCounted* object) noexcept;
template <>
void destroy<Proxy>(RefCounted* object) noexcept;

extern const TensorImpl undefined_tensor;

[[noreturn]] void throw_bad_read(const TensorImpl& tensor, DType wanted);

}  // namespace opwright::detail
