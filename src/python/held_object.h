// A Python object that the autograd graph, or a tensor's memory, owns.
#pragma once

#include <unordered_set>

#include "python/module.h"

namespace opwright::python {

// May be destroyed on a thread without the interpreter's lock; all else needs the lock.
class HeldObject {
 public:
  using Set = std::unordered_set<HeldObject*>;
  // As in Python's collector. cycles.cc looks for cycles through the holders of each.
  static constexpr int kGenerations = 3;
  enum class Cycles { ignored, collected };

  // `other_references` are those that the same owner has by other means.
  explicit HeldObject(nb::handle object, Cycles cycles = Cycles::ignored, int other_references = 0);
  HeldObject(const HeldObject&) = delete;
  ~HeldObject();

  // Null after reset().
  nb::object get() const;
  nb::handle peek() const { return object_; }
  int references() const { return references_; }
  void reset();

  static const Set& of_generation(int generation);
  // After a collection of this generation and the younger ones.
  static void promote(int generation);
  // The holders that only garbage leads to. Each leaves the set when it is reset.
  static Set& unreachable();

  // For the interpreter's exit. Its last collections cannot see through a graph, so a hook would
  // otherwise keep its module's globals, and their unflushed files, from being finalised.
  static void release_all();

 private:
  nb::object object_;
  int generation_;
  int references_;
};

// What keeps the array of imported memory, if that array can lead back to a tensor. Else null.
HeldObject* holder_of(const detail::Storage& storage);

}  // namespace opwright::python
