#include "python/held_object.h"

#include <atomic>

#include "python/shutdown.h"

namespace opwright::python {
namespace {

// By generation, and then those whose cycles are ignored. Never freed, as graphs may outlive
// static objects.
auto* const holders = new HeldObject::Set[HeldObject::kGenerations + 1];
auto& unreachable_holders = *new HeldObject::Set;
std::atomic<bool> exiting = false;

}  // namespace

HeldObject::HeldObject(nb::handle object, Cycles cycles, int other_references)
    : object_(nb::borrow(object)),
      generation_(cycles == Cycles::collected ? 0 : kGenerations),
      references_(1 + other_references) {
  if (!exiting) holders[generation_].insert(this);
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
  holders[generation_].erase(this);
  unreachable_holders.erase(this);
  // Moved out first, as freeing it runs the user's code.
  const nb::handle last = object_.release();
  sleep_if_unwound([&] { last.dec_ref(); });
}

const HeldObject::Set& HeldObject::of_generation(int generation) { return holders[generation]; }

void HeldObject::promote(int generation) {
  const int next = std::min(generation + 1, kGenerations - 1);
  for (int younger = 0; younger < next; ++younger) {
    for (HeldObject* holder : holders[younger]) holder->generation_ = next;
    holders[next].merge(holders[younger]);
  }
}

HeldObject::Set& HeldObject::unreachable() { return unreachable_holders; }

void HeldObject::release_all() {
  // Freeing an object may make a holder, in any of the sets.
  for (int generation = 0; generation <= kGenerations; ++generation) {
    if (holders[generation].empty()) continue;
    (*holders[generation].begin())->reset();
    generation = -1;
  }
  exiting = true;
}

}  // namespace opwright::python
