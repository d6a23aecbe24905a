#include "ops/common/axes.h"
#include "opwright/op/argsort.h"
#include "opwright/op/topk.h"

namespace opwright::infer_meta {

void ArgsortInferMeta(const MetaTensor& x, int axis, MetaTensor* out, MetaTensor* indices) {
  normalize_axis(axis, x.rank());
  *out = x;
  *indices = MetaTensor(x.shape(), DType::int64);
}

void TopKInferMeta(const MetaTensor& x, Scalar k, int axis, MetaTensor* out, MetaTensor* indices) {
  const int64_t count = support::integer_of("k", k);
  const int64_t size = split_at_axis(x.shape(), axis).size;
  const int64_t least = x.rank() == 0 ? 1 : 0;
  if (count < least || count > size) {
    throw ValueError("k must be in [", least, ", ", size, "] for axis ", axis, " of shape ",
                     x.shape(), ", but is ", count);
  }
  Shape shape = x.shape();
  if (x.rank() > 0) shape[normalize_axis(axis, x.rank())] = count;
  *out = MetaTensor(shape, x.dtype());
  *indices = MetaTensor(shape, DType::int64);
}

void SortGradInferMeta(const MetaTensor& x, const MetaTensor& indices, MetaTensor* x_grad) {
  expect_floating("x", x);
  expect_indices("indices", indices);
  *x_grad = x;
}

}  // namespace opwright::infer_meta
