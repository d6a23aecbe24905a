#include "opwright/detail/pool.h"

#include <cstdint>
#include <new>

#include "core/allocator.h"

namespace opwright::detail {
namespace {

constexpr size_t kStep = 32;
constexpr size_t kClasses = kLargestPooled / kStep + 1;
constexpr uint32_t kBlocksPerClass = 1024;

struct Block {
  Block* next;
};

// Trivial, so that reaching it needs no guard, and it outlives every destructor on its thread.
struct FreeLists {
  Block* heads[kClasses];
  uint32_t room[kClasses];
  bool opened;
};
thread_local FreeLists lists;

struct Closer {
  ~Closer() {
    for (size_t i = 0; i < kClasses; ++i) {
      while (Block* block = lists.heads[i]) {
        lists.heads[i] = block->next;
        ::operator delete(block);
      }
      lists.room[i] = 0;
    }
  }
};

[[gnu::noinline]] void* allocate_fresh(size_t size_class) {
  if (!lists.opened) {
    static thread_local Closer closer;
    lists.opened = true;
    for (uint32_t& room : lists.room) room = kBlocksPerClass;
  }
  return ::operator new(size_class * kStep);
}

size_t class_of(size_t bytes) { return bytes == 0 ? 1 : (bytes + kStep - 1) / kStep; }

}  // namespace

void* pool_allocate(size_t bytes) {
  if (!kCachesMemory || bytes > kLargestPooled) return ::operator new(bytes);
  const size_t size_class = class_of(bytes);
  FreeLists& mine = lists;
  Block* block = mine.heads[size_class];
  if (!block) return allocate_fresh(size_class);
  mine.heads[size_class] = block->next;
  ++mine.room[size_class];
  return block;
}

void pool_free(void* block, size_t bytes) noexcept {
  if (!kCachesMemory || bytes > kLargestPooled) return ::operator delete(block);
  const size_t size_class = class_of(bytes);
  FreeLists& mine = lists;
  if (mine.room[size_class] == 0) return ::operator delete(block);
  --mine.room[size_class];
  mine.heads[size_class] = new (block) Block{mine.heads[size_class]};
}

}  // namespace opwright::detail
