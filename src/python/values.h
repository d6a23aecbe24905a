// Attributes as Python values: those that an op function would take for them.
#pragma once

#include "call/invocation.h"
#include "python/module.h"

namespace opwright::python {

nb::tuple to_tuple(const IntArray& values);
nb::object attribute_to_python(const detail::Attribute& attribute);
// `kind` is the index of the alternative.
detail::Attribute attribute_from_python(detail::ArgumentName name, size_t kind, nb::handle value);

}  // namespace opwright::python
