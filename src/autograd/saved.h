// Keeping a tensor's elements for backward, and telling whether they have changed since.
#pragma once

#include "autograd/notes.h"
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

inline bool has_elements(const SavedTensor& saved) {
  return saved.tensor && impl(saved.tensor).storage;
}
inline bool is_dropped(const SavedTensor& saved) { return saved.version && !has_elements(saved); }

// In the order that a NodeCall takes them.
template <typename Visit>
void for_each_saved(Node& node, const Visit& visit) {
  for (Node::Input& input : node.inputs) visit(input.saved);
  for (Node::Output& output : node.outputs) visit(output.saved);
  if (!node.notes) return;
  for (SavedTensor& saved : node.notes->saved) visit(saved);
}

// After a pass that does not retain the graph.
void release_saved(Node& node);

[[noreturn]] void throw_changed(const char* op, const char* name, const SavedTensor& saved);
[[noreturn]] void throw_released(const Node& node);

}  // namespace opwright::detail
