#include "python/held_object.h"

#include <atomic>
#include <unordered_set>

#include "python/shutdown.h"

namespace opwright::python {
namespace {

// Never freed, as graphs may outlive static objects.
auto& holders = *new std::unordered_set<HeldObject*>;
std::atomic<bool> exiting = false;

}  // namespace

HeldObject::HeldObject(nb::handle object) : object_(nb::borrow(object)) {
  if (!exiting) holders.insert(this);
}

HeldObject::~HeldObject() {
  // By now the lock may be gone for good.
  if (exiting) {
    object_.release();
    return;
  }
  const nb::gil_scoped_acquire lock;
  reset();
}

nb::object HeldObject::get() const { return object_; }

void HeldObject::reset() {
  holders.erase(this);
  // Moved out first, as freeing it runs the user's code.
  const nb::handle last = object_.release();
  sleep_if_unwound([&] { last.dec_ref(); });
}

void HeldObject::release_all() {
  while (!holders.empty()) (*holders.begin())->reset();
  exiting = true;
}

}  // namespace opwright::python
