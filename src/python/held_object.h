// A Python object that the autograd graph owns.
#pragma once

#include "python/core.h"

namespace opwright::python {

// May be destroyed on a thread without the interpreter's lock; all else needs the lock.
class HeldObject {
 public:
  explicit HeldObject(nb::handle object);
  HeldObject(const HeldObject&) = delete;
  ~HeldObject();

  // Null after reset().
  nb::object get() const;
  void reset();

  // For the interpreter's exit. The collector cannot see through a graph, so a hook would
  // otherwise keep its module's globals, and their unflushed files, from being finalised.
  static void release_all();

 private:
  nb::object object_;
};

}  // namespace opwright::python
