// What one call of the JAX handler is to compute. opwright/jax/_plan.py writes it as 64-bit words.
#pragma once

#include <cstring>
#include <string>
#include <vector>

#include "call/invocation.h"

namespace opwright::jax {

using Indices = std::vector<size_t>;

// One vector-Jacobian product of the level before it. Its cotangents join the end of the operands.
struct Level {
  Indices wanted;  // the operands whose gradients are its results
  Indices seeded;  // the earlier level's results that get a cotangent
};

// Reads, in order: the operands that are blank, the levels, the tensors present in each input, the
// attributes, the tensors wanted in each output of a gradient function, and the results that the
// op's caller never sees.
class PlanReader {
 public:
  PlanReader(const int64_t* words, size_t size) : next_(words), end_(words + size) {}

  template <typename T>
  T take() {
    T value{};
    read(&value);
    return value;
  }

 private:
  int64_t word() {
    if (next_ == end_) throw RuntimeError("the plan does not fit the op's signature");
    return *next_++;
  }

  template <typename T>
  void read(T* value) {
    *value = static_cast<T>(word());
  }

  void read(double* value) {
    const int64_t bits = word();
    std::memcpy(value, &bits, sizeof bits);
  }

  void read(Scalar* value) {
    const auto kind = take<detail::AttributeKind>();
    *value = kind == detail::AttributeKind::kBool    ? Scalar(take<bool>())
             : kind == detail::AttributeKind::kFloat ? Scalar(take<double>())
                                                     : Scalar(take<int64_t>());
  }

  void read(Place* place) { *place = Place::cpu(); }

  void read(detail::Attribute* attribute) {
    *attribute = detail::blank_attribute(take<detail::AttributeKind>());
    std::visit([this](auto& held) { read(&held); }, *attribute);
  }

  void read(Level* level) {
    read(&level->wanted);
    read(&level->seeded);
  }

  void read(std::string* text) { read_items<char>(text); }
  void read(IntArray* list) { read_items<int64_t>(list); }
  template <typename T>
  void read(std::vector<T>* list) {
    read_items<T>(list);
  }

  template <typename T, typename List>
  void read_items(List* list) {
    for (int64_t left = word(); left > 0; --left) list->push_back(take<T>());
  }

  const int64_t* next_;
  const int64_t* end_;
};

}  // namespace opwright::jax
