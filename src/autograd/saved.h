// Keeping a tensor's elements for backward, and telling whether they have changed since.
#pragma once

#include "core/tensor_memory.h"
#include "opwright/detail/node.h"

namespace opwright::detail {

// The parts for memory that is, or once was, shared with another library.
void note_sharing(SavedTensor& saved);
bool has_changed_while_shared(const SavedTensor& saved);

inline SavedTensor save_elements(const Tensor& tensor) {
  SavedTensor saved{alias(tensor)};
  if (Storage* storage = impl(tensor).storage.get()) {
    impl(saved.tensor).is_saved = true;
    __atomic_fetch_add(&storage->saves, 1, __ATOMIC_RELAXED);
    saved.version = storage->version;
    if (storage->sharing) note_sharing(saved);
  }
  return saved;
}

// The same elements, with their gradient going to `edge`.
inline Tensor with_history(const Tensor& tensor, Edge edge) {
  Tensor attached = alias(tensor);
  impl(attached).requires_grad = static_cast<bool>(edge.node);
  impl(attached).edge = std::move(edge);
  return attached;
}

inline bool has_changed(const SavedTensor& saved) {
  const Storage* storage = impl(saved.tensor).storage.get();
  if (!storage) return false;
  return storage->sharing ? has_changed_while_shared(saved) : storage->version != saved.version;
}

[[noreturn]] void throw_changed(const char* op, const char* name, const SavedTensor& saved);

}  // namespace opwright::detail
