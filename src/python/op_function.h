// The Python functions of the ops whose modules have been imported.
#pragma once

#include "python/parameters.h"

namespace opwright::python {

// Null for any object but an op's function.
const detail::Binding* binding_of(nb::handle function);
const Parameters& parameters_of(nb::handle function);

}  // namespace opwright::python
