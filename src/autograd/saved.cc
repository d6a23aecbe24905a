#include "autograd/saved.h"

#include "autograd/shared_memory.h"

namespace opwright::detail {

void note_sharing(SavedTensor& saved) {
  const Storage& storage = *impl(saved.tensor).storage;
  if (is_shared(storage)) {
    saved.fingerprint = fingerprint_of(saved.tensor);
  } else {
    saved.version += count_outside_writes(storage);
  }
}

bool has_changed_while_shared(const SavedTensor& saved) {
  const Storage& storage = *impl(saved.tensor).storage;
  if (!saved.fingerprint) return storage.version + count_outside_writes(storage) != saved.version;
  return storage.version != saved.version || fingerprint_of(saved.tensor) != saved.fingerprint;
}

void release_saved(Node& node) {
  for_each_saved(node, [&](const SavedTensor& saved) {
    node.released |= has_elements(saved) || is_dropped(saved);
  });
  if (node.released) for_each_saved(node, [](SavedTensor& saved) { saved = {}; });
  if (!node.notes) return;
  node.notes->checkpoint = {};
  if (node.notes->release) node.notes->release(node);
}

void throw_released(const Node& node) {
  throw RuntimeError(node.op->name,
                     ": an earlier backward pass freed the tensors that were saved for this one; "
                     "give the earlier one retain_graph=True");
}

void throw_changed(const char* op, const char* name, const SavedTensor& saved) {
  const Storage& storage = *impl(saved.tensor).storage;
  const std::string how =
      storage.sharing
          ? ", perhaps through an array that shares its memory; change a copy, or wait for backward"
          : join(" (version ", saved.version, " is now ", storage.version, ")");
  throw RuntimeError(op, ": ", name, " was saved for backward and has since been modified in place",
                     how);
}

}  // namespace opwright::detail
