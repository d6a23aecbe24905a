#pragma once

#include "python/parameters.h"

namespace opwright::python {

// Converts the arguments, calls the op's eager function, and converts its results.
nb::object call_op(const detail::Binding& binding, const Parameters& parameters,
                   PyObject* const* arguments);

}  // namespace opwright::python
