#include "core/inspection/part_writes.h"

#include <cstring>

namespace opwright::detail {

PartWrites::PartWrites(const GuardedBuffer& buffer)
    : buffer_(buffer),
      generation_(buffer.generation()),
      item_(size_of(buffer.dtype())),
      elements_(buffer.bytes() / item_) {
  const uint64_t repeated = buffer.poison();
  std::memcpy(&poison_, &repeated, item_);
  for (Element& each : elements_) {
    each.value = read(address_of(each));
    // A bool's poison is a value like any other.
    each.is_fresh = each.value == poison_ && buffer.dtype() != DType::boolean;
  }
}

char* PartWrites::address_of(const Element& element) const {
  return buffer_.data() + (&element - elements_.data()) * item_;
}

uint64_t PartWrites::read(const char* address) const {
  uint64_t value = 0;
  // With a size that it knows, the compiler makes no call.
  with_element_type(buffer_.dtype(), [&](auto zero) { std::memcpy(&value, address, sizeof zero); });
  return value;
}

Overlaps PartWrites::after_part() {
  Overlaps overlaps;
  if (is_released()) return overlaps;
  for (Element& each : elements_) {
    char* address = address_of(each);
    const uint64_t value = read(address);
    if (value == (each.is_fresh ? poison_ : each.value)) continue;
    const char*& first = each.is_fresh ? overlaps.fresh : overlaps.updated;
    if (each.is_written && !first) first = address;
    each.is_written = true;
    each.value = value;
    if (each.is_fresh) std::memcpy(address, &poison_, item_);
  }
  return overlaps;
}

void PartWrites::after_loop() const {
  if (is_released()) return;
  for (const Element& each : elements_) {
    if (each.is_fresh && each.is_written) std::memcpy(address_of(each), &each.value, item_);
  }
}

}  // namespace opwright::detail
