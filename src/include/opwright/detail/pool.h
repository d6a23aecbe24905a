// Per-thread free lists for the small objects that every call makes: tensors, storages, nodes.
#pragma once

#include <cstddef>

namespace opwright::detail {

void* pool_allocate(size_t bytes);
void pool_free(void* block, size_t bytes) noexcept;

struct Pooled {
  static void* operator new(size_t bytes) { return pool_allocate(bytes); }
  static void operator delete(void* block, size_t bytes) noexcept { pool_free(block, bytes); }
};

}  // namespace opwright::detail
