// The parameters of an op's function, and matching a call's arguments to them.
#pragma once

#include "call/invocation.h"
#include "python/module.h"

namespace opwright::python {

// One for each input and attribute. A gradient's go on with `needs` and `into`.
using Arguments = detail::SmallVector<nb::handle, 16>;

class Parameters {
 public:
  explicit Parameters(const detail::Binding& binding);

  // From a vectorcall. Fills in the defaults, and what None means as axes.
  void match(PyObject* const* given, size_t positional, PyObject* keywords,
             Arguments* arguments) const;

  // Null if it has none.
  nb::handle default_of(size_t position) const { return parameters_[position].fallback; }
  // An attribute's default in its C++ type, if `value` is that. Else null.
  const void* converted_default(size_t position, nb::handle value) const {
    const Parameter& parameter = parameters_[position];
    return value.is(parameter.fallback) ? parameter.address : nullptr;
  }

 private:
  struct Parameter {
    nb::object name;
    nb::object fallback;
    detail::Attribute converted;
    const void* address = nullptr;
  };

  size_t position_of(nb::handle keyword) const;
  [[noreturn]] void refuse(const std::string& fault) const;

  const detail::Op& op_;
  const detail::Leniency& leniency_;
  std::vector<Parameter> parameters_;
  nb::object all_axes_;
};

// As the first line of a docstring.
std::string signature_of(const detail::Binding& binding);

}  // namespace opwright::python
