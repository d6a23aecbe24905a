#include "core/allocator.h"

#include <pthread.h>
#include <sys/mman.h>

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <cstdlib>
#include <mutex>
#include <utility>
#include <vector>

#include "opwright/detail/pool.h"
#include "opwright/errors.h"

namespace opwright::detail {
namespace {

constexpr size_t kAlignment = 64;
constexpr size_t kCacheBytes = size_t{256} << 20;
constexpr size_t kCacheBuffers = 256;
// How far the kept buffers may raise the peak of memory.
constexpr size_t kCacheAbovePeak = size_t{32} << 20;

std::atomic<size_t> bytes_in_use = 0;

// Eight sizes for each power of two: at most an eighth is wasted.
size_t rounded(size_t bytes) {
  const size_t step = (size_t{1} << (63 - __builtin_clzll(bytes))) / 8;
  return (bytes + step - 1) / step * step;
}

// The most recently freed buffers, oldest first.
class BufferCache {
 public:
  static BufferCache& instance() {
    // Never destroyed: tensors may outlive static destructors.
    static BufferCache* cache = new BufferCache();
    return *cache;
  }

  void* take(size_t bytes) {
    const std::lock_guard lock(mutex_);
    for (size_t i = entries_.size(); i-- > 0;) {
      if (entries_[i].bytes != bytes) continue;
      void* buffer = entries_[i].data;
      entries_.erase(entries_.begin() + i);
      total_ -= bytes;
      return buffer;
    }
    return nullptr;
  }

  void put(void* buffer, size_t bytes) {
    const std::lock_guard lock(mutex_);
    while (entries_.size() == kCacheBuffers || total_ + bytes > kCacheBytes) drop_oldest();
    entries_.push_back({buffer, bytes});
    total_ += bytes;
  }

  // Before a fresh buffer is touched. `bytes_in_use` counts it already.
  void make_room() {
    const std::lock_guard lock(mutex_);
    const size_t in_use = bytes_in_use;
    peak_ = std::max(peak_, in_use);
    while (in_use + total_ > peak_ + kCacheAbovePeak) drop_oldest();
  }

  void clear() {
    const std::lock_guard lock(mutex_);
    while (!entries_.empty()) drop_oldest();
  }

 private:
  BufferCache() {
    entries_.reserve(kCacheBuffers);
    const auto unlock = [] { instance().mutex_.unlock(); };
    pthread_atfork([] { instance().mutex_.lock(); }, unlock, unlock);
  }

  void drop_oldest() {
    std::free(entries_.front().data);
    total_ -= entries_.front().bytes;
    entries_.erase(entries_.begin());
  }

  std::mutex mutex_;
  std::vector<Buffer> entries_;
  size_t total_ = 0;
  size_t peak_ = 0;
};

// The lent buffers that are in use. They are not the scope's, as any thread may free one, later.
class Loans {
 public:
  static Loans& instance() {
    static Loans* loans = new Loans();
    return *loans;
  }

  void add(const void* buffer) {
    const std::lock_guard lock(mutex_);
    buffers_.push_back(buffer);
    any_ = true;
  }

  bool has(const void* buffer) {
    if (!any_) return false;
    const std::lock_guard lock(mutex_);
    return std::find(buffers_.begin(), buffers_.end(), buffer) != buffers_.end();
  }

  bool remove(const void* buffer) {
    if (!any_) return false;
    const std::lock_guard lock(mutex_);
    const auto found = std::find(buffers_.begin(), buffers_.end(), buffer);
    if (found == buffers_.end()) return false;
    buffers_.erase(found);
    any_ = !buffers_.empty();
    return true;
  }

 private:
  Loans() {
    const auto unlock = [] { instance().mutex_.unlock(); };
    pthread_atfork([] { instance().mutex_.lock(); }, unlock, unlock);
  }

  std::mutex mutex_;
  std::vector<const void*> buffers_;
  std::atomic<bool> any_ = false;
};

thread_local LendingScope* lender = nullptr;

bool is_cached(size_t bytes) { return kCachesMemory && bytes <= kCacheBytes / 2; }

// Large buffers ask for huge pages, which fault less often and make scattered access cheaper.
void* allocate_fresh(size_t bytes) {
  void* buffer = nullptr;
  // The heap would start each a little further into its page than the last. A loop from one to the
  // next then has loads that seem to depend on its recent stores, and can take three times as long.
  constexpr size_t kPage = 4096;
  if (posix_memalign(&buffer, bytes >= 32 * kPage ? kPage : kAlignment, bytes) != 0) return nullptr;
#ifdef MADV_HUGEPAGE
  constexpr size_t kHugePage = size_t{2} << 20;
  if (bytes >= 2 * kHugePage) {
    const size_t skipped = -reinterpret_cast<uintptr_t>(buffer) % kHugePage;
    madvise(static_cast<char*>(buffer) + skipped, bytes - skipped, MADV_HUGEPAGE);
  }
#endif
  return buffer;
}

}  // namespace

LendingScope::LendingScope(const std::vector<Buffer>& offered) {
  for (const Buffer& each : offered) {
    const bool aligned = reinterpret_cast<uintptr_t>(each.data) % kAlignment == 0;
    if (aligned && each.bytes > kLargestPooled) unused_.push_back(each);
  }
  before_ = std::exchange(lender, this);
}

LendingScope::~LendingScope() { lender = before_; }

void* LendingScope::lend(size_t bytes) {
  const auto found = std::find_if(unused_.begin(), unused_.end(),
                                  [&](const Buffer& each) { return each.bytes == bytes; });
  if (found == unused_.end()) return nullptr;
  void* buffer = found->data;
  Loans::instance().add(buffer);
  unused_.erase(found);
  return buffer;
}

bool is_on_loan(const void* buffer) { return Loans::instance().has(buffer); }

int64_t& bytes_allocated() {
  static thread_local int64_t bytes = 0;
  return bytes;
}

size_t live_bytes() { return bytes_in_use; }

void* allocate_buffer(size_t bytes) {
  if (bytes <= kLargestPooled) return pool_allocate(bytes);
  if (void* buffer = lender ? lender->lend(bytes) : nullptr) return buffer;
  BufferCache& cache = BufferCache::instance();
  const size_t size = is_cached(bytes) ? rounded(bytes) : bytes;
  void* buffer = is_cached(bytes) ? cache.take(size) : nullptr;
  const bool is_fresh = !buffer;
  if (!buffer) buffer = allocate_fresh(size);
  if (!buffer) cache.clear(), buffer = allocate_fresh(size);
  if (!buffer) throw MemoryError("cannot allocate ", size, " bytes");
  bytes_in_use.fetch_add(bytes, std::memory_order_relaxed);
  if (is_fresh) cache.make_room();
  return buffer;
}

void free_buffer(void* buffer, size_t bytes) noexcept {
  if (bytes <= kLargestPooled) return pool_free(buffer, bytes);
  if (Loans::instance().remove(buffer)) return;
  bytes_in_use.fetch_sub(bytes, std::memory_order_relaxed);
  if (!is_cached(bytes)) return std::free(buffer);
  BufferCache::instance().put(buffer, rounded(bytes));
}

}  // namespace opwright::detail
