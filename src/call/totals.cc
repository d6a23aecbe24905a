#include "call/totals.h"

#include <cstring>

#include "core/proxy.h"
#include "opwright/detail/thread_state.h"

namespace opwright::detail {
namespace {

thread_local Totals* innermost = nullptr;

}  // namespace

Totals::Totals(const char* library, const char* gradient, Adding adding)
    : library_(library),
      gradient_(gradient),
      adding_(adding),
      handled_(HandledCall::current()),
      // The check must see a result before it is part of a total.
      is_open_(!(thread_state().mode & kCheckFinite)),
      before_(std::exchange(innermost, this)) {}

Totals::~Totals() { innermost = before_; }

size_t Totals::key_of(const Op& gradient, size_t output) {
  if (gradient.roles.size() == 0) return output;
  return gradient.roles[gradient.inputs.size() + gradient.attributes.size() + output].position;
}

Totals::Offer* Totals::at(size_t key, size_t member) {
  for (Offer& offer : offers_) {
    if (offer.key == key && offer.member == member) return &offer;
  }
  return nullptr;
}

bool Totals::take_back(size_t key, size_t member) {
  Offer* offer = at(key, member);
  if (offer) offer->total = Tensor();
  return offer && offer->is_added;
}

Totals* Totals::claim(const Op& op) {
  Totals* self = innermost;
  if (!self || !std::exchange(self->is_open_, false)) return nullptr;
  const bool is_meant = self->handled_ == HandledCall::current() &&
                        std::strcmp(op.name, self->gradient_) == 0 &&
                        std::strcmp(op.library, self->library_) == 0;
  return is_meant ? self : nullptr;
}

void Totals::withdraw() {
  if (innermost) innermost->is_open_ = false;
}

bool Totals::forbid_temporaries() {
  return innermost && innermost->is_open_ && innermost->adding_ == Adding::kInPlace;
}

}  // namespace opwright::detail
