// Finding the hooks, contexts and arrays that nothing but a reference cycle keeps.
#pragma once

#include "opwright/detail/node.h"
#include "python/held_object.h"

namespace opwright::python {

// A node that holds a Python object, and may save tensors that `for_each_saved` does not reach.
class HoldingNode : public detail::Node, public HeldObject {
 public:
  explicit HoldingNode(nb::handle object) : HeldObject(object, Cycles::collected) {}

  virtual std::vector<const detail::SavedTensor*> other_saved() const { return {}; }
};

// Which objects a collection concerns. Any other counts as alive, with all that it refers to.
struct CollectionScope {
  int generation = 0;
  // For a full collection, objects that need no search as they are alive. Else the young objects.
  std::unordered_set<PyObject*> listed;

  bool is_full() const { return generation == HeldObject::kGenerations - 1; }
};

// Runs no Python code, and makes no Python object.
HeldObject::Set find_unreachable_holders(const CollectionScope& scope);

}  // namespace opwright::python
