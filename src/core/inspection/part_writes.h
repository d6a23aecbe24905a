// Which elements of a buffer the parts of a loop write, when they run one after another.
#pragma once

#include <vector>

#include "core/inspection/guarded_buffer.h"

namespace opwright::detail {

// The first element of each kind that a part has changed after another did, or null.
struct Overlaps {
  // It was poison when the loop began, so no lock would make this right.
  const char* fresh = nullptr;
  // It had a value, as a total has, so this is right under a lock.
  const char* updated = nullptr;
};

class PartWrites {
 public:
  explicit PartWrites(const GuardedBuffer& buffer);

  // Fresh elements become poison again. So it shows if a later part writes the same value, or reads
  // one that on threads might not be there yet.
  Overlaps after_part();
  // Puts them back.
  void after_loop() const;
  const GuardedBuffer& buffer() const { return buffer_; }

 private:
  struct Element {
    uint64_t value;
    bool is_fresh;
    bool is_written;
  };

  bool is_released() const { return buffer_.generation() != generation_; }
  char* address_of(const Element& element) const;
  uint64_t read(const char* address) const;

  const GuardedBuffer& buffer_;
  uint64_t generation_;
  size_t item_;
  uint64_t poison_ = 0;
  std::vector<Element> elements_;
};

}  // namespace opwright::detail
