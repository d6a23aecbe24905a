// The runtime's own copies and fills, beside those of Context. Autograd records none of them.
#pragma once

#include "opwright/context.h"

namespace opwright::detail {

// In the layout and pattern of `meta`.
Tensor filled(const MetaTensor& meta, Place place, Scalar value);
// One zero in every position, which stands in for a dense tensor that is not read.
Tensor repeated_zero(const MetaTensor& meta, Place place);
// Contiguous, and in memory of its own.
Tensor copy_of(const Tensor& tensor, Place place);
// `tensor` itself if it is there, else a copy that is.
Tensor moved_to(const Tensor& tensor, Place place);
// Context::copy, where either dense tensor is on a device.
void copy_with_device(const Tensor& source, Tensor* target);

}  // namespace opwright::detail
