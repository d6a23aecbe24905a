// Memory between pages that trap. An access to one is noted and then allowed, so nothing crashes.
#pragma once

#include <atomic>
#include <bitset>
#include <thread>
#include <vector>

#include "opwright/dtype.h"
#include "opwright/shape.h"

namespace opwright::detail {

// What fresh elements hold. A maximum may ignore a NaN, but not both of the others.
enum class Poison { nan, high, low };
// Pages are larger than tensors, so only one end of a tensor can touch a guard at a time.
enum class GuardedEdge { end, start };

// The first of each that should not have happened, or null.
struct Strays {
  const char* read;
  const char* write;
};

// While one lives, the process catches the traps. Other faults go to the handler that it had.
class GuardHandler {
 public:
  GuardHandler();
  GuardHandler(const GuardHandler&) = delete;
  ~GuardHandler();
};

// These are reused and never unmapped, so that a signal handler can search them without a lock.
class GuardedBuffer {
 public:
  // Null if it would be too large, or one too many.
  static GuardedBuffer* take(const Shape& shape, DType dtype, size_t bytes, GuardedEdge edge,
                             Poison poison);
  // Null for any other memory.
  static GuardedBuffer* holding(const void* address);
  // Of those that this thread took.
  static std::vector<GuardedBuffer*> with_strays();
  // For the signal handler. False if the address is in no buffer's pages.
  static bool note_and_allow(char* address);

  void release();
  // While it is on, a write to the elements is a stray too.
  void set_read_only(bool on);
  // Forgets them, and closes the guards again.
  Strays take_strays();

  char* data() const { return data_; }
  size_t bytes() const { return bytes_; }
  const Shape& shape() const { return shape_; }
  DType dtype() const { return dtype_; }
  // One element of poison, repeated.
  uint64_t poison() const { return poison_; }
  bool is_read_only() const { return read_only_; }
  // Changes when it is released.
  uint64_t generation() const { return generation_; }

 private:
  // On each side. It is many rows of a small tensor, and costs only addresses.
  static constexpr size_t kGuardPages = 64;

  GuardedBuffer(char* begin, char* end) : begin_(begin), end_(end) {}
  static GuardedBuffer* reuse_or_map(size_t size_class);
  bool spans(const void* address) const;
  void fill_margin(char* from, char* to) const;

  // The pages between the guards.
  char* const begin_;
  char* const end_;
  GuardedBuffer* next_ = nullptr;
  char* data_ = nullptr;
  size_t bytes_ = 0;
  Shape shape_;
  DType dtype_ = DType::undefined;
  uint64_t poison_ = 0;
  uint64_t margin_ = 0;
  uint64_t generation_ = 0;
  std::atomic<std::thread::id> taker_;
  bool read_only_ = false;
  std::bitset<2 * kGuardPages> opened_;
  std::atomic<const char*> read_ = nullptr;
  std::atomic<const char*> write_ = nullptr;
};

}  // namespace opwright::detail
