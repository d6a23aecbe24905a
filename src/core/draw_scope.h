// Control over where random numbers come from, for sharding and the bridges.
#pragma once

#include <cstdint>

namespace opwright::detail {

// While one lives, RandomStream::next() on its thread takes its key from here, and not from the
// process's generator.
class DrawScope {
 public:
  DrawScope();
  DrawScope(const DrawScope&) = delete;

  virtual uint64_t next_key() = 0;

 protected:
  ~DrawScope();

 private:
  DrawScope* before_;
};

// The key that the process's generator would give next, and the first after seed(`seed`).
uint64_t take_process_key();
uint64_t key_for_seed(uint64_t seed);

// Makes a draw throw RuntimeError with this message.
class NoDrawsScope final : DrawScope {
 public:
  explicit NoDrawsScope(const char* message) : message_(message) {}

 private:
  uint64_t next_key() override;

  const char* message_;
};

}  // namespace opwright::detail
