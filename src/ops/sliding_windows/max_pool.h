// The largest element of each window. The first of ties wins, and the last NaN.
#pragma once

#include "ops/sliding_windows/sliding.h"
#include "opwright/kernel.h"

namespace opwright::support {

// Both work on contiguous tensors of float or double, with an output that is not empty.

// `mask`, unless it is null, gets each winner's position in its plane. That needs NCHW.
template <typename T>
void take_largest(const Context& ctx, const Sliding& sliding, const T* x, T* out, int32_t* mask);

// Writes all of x_grad. For floats, an int32 must be able to count the pixels of a plane.
template <typename T>
void spread_to_largest(const Context& ctx, const Sliding& sliding, const T* x, const T* out_grad,
                       T* x_grad);

}  // namespace opwright::support
