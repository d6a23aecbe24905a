// The CPU allocator. It keeps freed buffers, because fresh pages cost more than most kernels.
#pragma once

#include <cstddef>

namespace opwright::detail {

// Throws MemoryError.
void* allocate_buffer(size_t bytes);
void free_buffer(void* buffer, size_t bytes) noexcept;

// Sanitizers can only watch memory that really goes back to the system.
#if defined(__SANITIZE_ADDRESS__)
inline constexpr bool kCachesMemory = false;
#else
inline constexpr bool kCachesMemory = true;
#endif

inline constexpr size_t kLargestPooled = 512;

}  // namespace opwright::detail
