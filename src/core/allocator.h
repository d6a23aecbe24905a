// The CPU allocator. It keeps freed buffers, because fresh pages cost more than most kernels.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

namespace opwright::detail {

// Throws MemoryError.
void* allocate_buffer(size_t bytes);
void free_buffer(void* buffer, size_t bytes) noexcept;

// In the buffers that are too large for the pool, and have not been freed.
size_t live_bytes();

// A count for the profile: this thread's tensors add to it while kProfilingSomewhere is on.
int64_t& bytes_allocated();

struct Buffer {
  void* data;
  size_t bytes;
};

// While one lives, a large allocation on its thread takes the first offered buffer of exactly its
// size, so that a result can be computed where its caller wants it. Each buffer is lent at most
// once, perhaps to a temporary, and is never cached or freed. It must outlive its borrower.
class LendingScope {
 public:
  explicit LendingScope(const std::vector<Buffer>& offered);
  LendingScope(const LendingScope&) = delete;
  ~LendingScope();

  // Null if no buffer is left that fits.
  void* lend(size_t bytes);

 private:
  std::vector<Buffer> unused_;
  LendingScope* before_;
};

// Whether the buffer was lent, and its borrower has not freed it yet.
bool is_on_loan(const void* buffer);

// Sanitizers can only watch memory that really goes back to the system.
#if defined(__SANITIZE_ADDRESS__)
inline constexpr bool kCachesMemory = false;
#else
inline constexpr bool kCachesMemory = true;
#endif

inline constexpr size_t kLargestPooled = 512;

}  // namespace opwright::detail
