// What one call of the JAX handler is to compute. opwright/jax/_plan.py writes it as 64-bit words.
#pragma once

#include <cstring>
#include <memory>
#include <string>
#include <vector>

#include "opwright/detail/op.h"

namespace opwright::jax {

using Indices = std::vector<size_t>;

// One vector-Jacobian product of the level before it. Its cotangents join the end of the operands.
struct Level {
  Indices wanted;  // the operands whose gradients are its results
  Indices seeded;  // the earlier level's results that get a cotangent
};

// The attributes' C++ types, in the order of _plan.py's `_KINDS`.
enum class Kind : int64_t {
  boolean,
  int32,
  int64,
  real,
  string,
  scalar,
  dtype,
  place,
  booleans,
  integers,
  reals,
  strings,
  scalars,
};

// The arguments of a boxed call, and the values that they refer to.
class BoxedArguments {
 public:
  template <typename T>
  void add(T value) {
    const auto held = std::make_shared<T>(std::move(value));
    values_.emplace_back(*held);
    held_.push_back(held);
  }

  const detail::Value* data() const { return values_.data(); }

 private:
  std::vector<std::shared_ptr<void>> held_;
  std::vector<detail::Value> values_;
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

  void take_attribute(BoxedArguments* arguments) {
    switch (take<Kind>()) {
      case Kind::boolean:
        return arguments->add(take<bool>());
      case Kind::int32:
        return arguments->add(take<int>());
      case Kind::int64:
        return arguments->add(take<int64_t>());
      case Kind::real:
        return arguments->add(take<double>());
      case Kind::string:
        return arguments->add(take<std::string>());
      case Kind::scalar:
        return arguments->add(take<Scalar>());
      case Kind::dtype:
        return arguments->add(take<DType>());
      case Kind::place:
        return arguments->add(Place::cpu());
      case Kind::booleans:
        return arguments->add(take<std::vector<bool>>());
      case Kind::integers:
        return arguments->add(take<IntArray>());
      case Kind::reals:
        return arguments->add(take<std::vector<double>>());
      case Kind::strings:
        return arguments->add(take<std::vector<std::string>>());
      case Kind::scalars:
        return arguments->add(take<std::vector<Scalar>>());
    }
    throw RuntimeError("the plan has an attribute of unknown kind");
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
    const Kind kind = take<Kind>();
    *value = kind == Kind::boolean ? Scalar(take<bool>())
             : kind == Kind::real  ? Scalar(take<double>())
                                   : Scalar(take<int64_t>());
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
