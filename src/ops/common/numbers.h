// Whether a dtype can hold a number that is given as an attribute.
#pragma once

#include "opwright/errors.h"
#include "opwright/scalar.h"

namespace opwright::support {

// Throws ValueError unless `value` can be an element of this dtype. A floating dtype may round it,
// but not to infinity, and to bool it is its truth.
void expect_fits(const char* argument, Scalar value, DType dtype);

// The same for a number that elements are multiplied by, in the dtype that they compute in. It may
// not round to zero either.
void expect_factor(const char* argument, double value, DType dtype);

}  // namespace opwright::support
