// The parameters of an op's function, and matching a call's arguments to them.
#pragma once

#include "call/invocation.h"
#include "python/module.h"

namespace opwright::python {

// Only its capacity is used.
using ArgumentBuffer = detail::SmallVector<PyObject*, 16>;

class Parameters {
 public:
  explicit Parameters(const detail::Binding& binding);

  // From a vectorcall, gives a value for each input and attribute, and then a gradient's `needs`
  // and `into`. It fills in the defaults, and what None means as axes.
  PyObject* const* match(PyObject* const* given, size_t positional, PyObject* keywords,
                         ArgumentBuffer* buffer) const {
    const bool is_complete = !keywords && positional == complete_count_ &&
                             (leniency_.axes < 0 || given[leniency_.axes] != Py_None);
    return is_complete ? given : complete(given, positional, keywords, buffer);
  }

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

  PyObject* const* complete(PyObject* const* given, size_t positional, PyObject* keywords,
                            ArgumentBuffer* buffer) const;
  size_t position_of(nb::handle keyword) const;
  [[noreturn, gnu::cold]] void refuse(size_t position, const char* fault) const;
  [[noreturn, gnu::cold]] void refuse(const std::string& fault) const;

  const detail::Op& op_;
  const detail::Leniency& leniency_;
  std::vector<Parameter> parameters_;
  // No count of positional arguments completes a gradient's.
  size_t complete_count_;
  nb::object all_axes_;
};

// As the first line of a docstring.
std::string signature_of(const detail::Binding& binding);

}  // namespace opwright::python
