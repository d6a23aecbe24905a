// A call of a formula over lists. Each member is a Call of the single-tensor kernel or rule, and a
// tensor that stands beside the lists is given to every member.
#pragma once

#include "opwright/detail/call.h"

namespace opwright::detail {

// Refers to a function that passes one member's operands to the kernel or the rule.
class MemberFunction {
 public:
  template <typename Body>
  MemberFunction(const Body& body)
      : body_(&body),
        run_([](const void* self, const Call& call) { (*static_cast<const Body*>(self))(call); }) {}

  void operator()(const Call& call) const { run_(body_, call); }

 private:
  const void* body_;
  void (*run_)(const void* body, const Call& call);
};

// Checks every member before it computes any. `kernel` may run on several threads at once. A single
// output is a gradient, and gets the sum over the members.
void run_members(const Op& op, std::initializer_list<TensorArgument> inputs,
                 std::initializer_list<OutputArgument> outputs, MemberFunction kernel);
// The same for a composite rule, with a sum that autograd records.
void run_member_rules(const Op& op, std::initializer_list<TensorArgument> inputs,
                      std::initializer_list<OutputArgument> outputs, MemberFunction rule);

// The shape that each member of these inputs of `op` broadcasts to, with a floating dtype.
MetaTensorList member_metas(const Op& op, std::initializer_list<TensorArgument> inputs);

}  // namespace opwright::detail
