// Control over where random numbers come from, for sharding and the bridges.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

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

// The generator's whole state.
uint64_t process_key_state();
void set_process_key_state(uint64_t key);

// While one lives, the keys that its thread takes from the process's generator are added to `keys`.
// One that `repeats` gives those again, and leaves the generator alone.
class KeyLog {
 public:
  KeyLog(std::vector<uint64_t>& keys, bool repeats);
  KeyLog(const KeyLog&) = delete;
  ~KeyLog();

  static uint64_t take(KeyLog* log);
  static bool is_repeating(const KeyLog* log);

 private:
  std::vector<uint64_t>& keys_;
  const bool repeats_;
  size_t taken_ = 0;
  KeyLog* before_;
};

// Makes a draw throw RuntimeError with this message.
class NoDrawsScope final : DrawScope {
 public:
  explicit NoDrawsScope(const char* message) : message_(message) {}

 private:
  uint64_t next_key() override;

  const char* message_;
};

}  // namespace opwright::detail
