// One call of an eager function, as values that can be read, changed and kept. Whoever knows an op
// only by its descriptor calls it this way.
#pragma once

#include <variant>

#include "opwright/detail/op.h"

namespace opwright::detail {

// The alternatives are in the order of AttributeKind.
using Attribute =
    std::variant<bool, int, int64_t, double, std::string, Scalar, DType, Place, std::vector<bool>,
                 IntArray, std::vector<double>, std::vector<std::string>, std::vector<Scalar>>;

Attribute blank_attribute(AttributeKind kind);

// A list for each input or output. One that is no list has one member, which may be absent.
using TensorLists = std::vector<TensorList>;

// What `Op::boxed` and `Op::boxed_kernel` take. They refer to the tensors, attributes and pointers
// that they were made from, so a caller that repeats a call can keep them.
using BoxedArguments = SmallVector<Value, 8>;
BoxedArguments box_arguments(const Op& op, Span<TensorArgument> inputs,
                             const std::vector<Attribute>& attributes,
                             const std::vector<TensorPointers>& targets);

struct Invocation {
  // From the arguments of `Op::boxed`.
  static Invocation unbox(const Op& op, const Value* arguments);

  // Gives every output, intermediates too. A gradient that is not wanted is absent.
  TensorLists call() const;
  // The same, but no mode sees this call. They do see those that it makes.
  TensorLists call_past_modes() const;

  const Op* op;
  TensorLists inputs;
  std::vector<Attribute> attributes;
  // For a gradient function: which members of each output to compute.
  std::vector<std::vector<bool>> wanted;
};

}  // namespace opwright::detail
