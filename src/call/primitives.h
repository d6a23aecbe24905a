// The only standard ops that the runtime calls. It needs them where its own conversions and sums
// must be recorded, traced or sharded like the user's.
#pragma once

#include "opwright/tensor.h"

namespace opwright::detail {

struct Primitives {
  Tensor (&add)(const Tensor& x, const Tensor& y);
  Tensor (&add_in_place)(const Tensor& x, const Tensor& y);
  Tensor (&add_in_any_layout)(const TensorList& terms);
  Tensor (&cast)(const Tensor& x, DType dtype);
  Tensor (&copy_to)(const Tensor& x, Place place, bool blocking);
  Tensor (&full)(const IntArray& shape, Scalar value, DType dtype, Place place);
  Tensor (&overwrite)(const Tensor& x, const Tensor& values);
  Tensor (&to_dense)(const Tensor& x);
  Tensor (&to_pattern_of)(const Tensor& x, const Tensor& mask);

  Tensor copy(const Tensor& x) const { return cast(x, x.dtype()); }
};

extern const Primitives primitives;

}  // namespace opwright::detail
