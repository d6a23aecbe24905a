// Attributes, types and lists of tensors as Python values: as an op function takes them.
#pragma once

#include "call/invocation.h"
#include "python/module.h"

namespace opwright::python {

MetaTensor meta_from_python(const char* function, nb::handle shape, nb::handle dtype);
nb::tuple to_tuple(const IntArray& values);
nb::tuple to_objects(TensorList tensors);
nb::object attribute_to_python(const detail::Attribute& attribute);
// Gives the address of what `result` then holds.
const void* read_attribute(ArgumentName name, detail::AttributeKind kind, nb::handle value,
                           detail::Attribute* result);
detail::Attribute attribute_from_python(ArgumentName name, detail::AttributeKind kind,
                                        nb::handle value);

}  // namespace opwright::python
