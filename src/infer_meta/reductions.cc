#include <climits>

#include "ops/common/axes.h"
#include "opwright/op/all.h"
#include "opwright/op/argmax.h"
#include "opwright/op/cumsum.h"
#include "opwright/op/logsumexp.h"
#include "opwright/op/max.h"
#include "opwright/op/mean.h"
#include "opwright/op/prod.h"
#include "opwright/op/sum.h"

namespace opwright::infer_meta {

using namespace support;

void ReduceIntArrayAxisInferMeta(const MetaTensor& x, const IntArray& axis, bool keepdim,
                                 MetaTensor* out) {
  *out = MetaTensor(reduced_shape(x.shape(), axis, keepdim), x.dtype());
}

void SumInferMeta(const MetaTensor& x, const IntArray& axis, DType dtype, bool keepdim,
                  MetaTensor* out) {
  if (dtype == DType::undefined) dtype = is_floating(x.dtype()) ? x.dtype() : DType::int64;
  *out = MetaTensor(reduced_shape(x.shape(), axis, keepdim), dtype);
}

void ReduceGradInferMeta(const MetaTensor& x, const MetaTensor& out_grad, const IntArray& axis,
                         bool keepdim, bool reduce_all, MetaTensor* x_grad) {
  expect_floating("x", x);
  expect_shape("out_grad", out_grad, reduced_shape(x.shape(), axis, keepdim, reduce_all));
  *x_grad = x;
}

void ExtremeInferMeta(const MetaTensor& x, const IntArray& axis, bool keepdim, MetaTensor* out) {
  const uint64_t reduced = reduced_axes(x.rank(), axis);
  for (int64_t i = 0; i < x.rank(); ++i) {
    if (((reduced >> i) & 1) && x.dim(i) == 0) {
      throw ValueError("x has shape ", x.shape(), ", so there is nothing to choose from on axis ",
                       i);
    }
  }
  ReduceIntArrayAxisInferMeta(x, axis, keepdim, out);
}

void ReduceToBoolInferMeta(const MetaTensor& x, const IntArray& axis, bool keepdim,
                           MetaTensor* out) {
  *out = MetaTensor(reduced_shape(x.shape(), axis, keepdim), DType::boolean);
}

void ProdInferMeta(const MetaTensor& x, const IntArray& axis, bool keepdim, bool reduce_all,
                   MetaTensor* out) {
  const bool is_narrow = !is_floating(x.dtype()) && size_of(x.dtype()) < 4;
  *out = MetaTensor(reduced_shape(x.shape(), axis, keepdim, reduce_all),
                    is_narrow ? DType::int64 : x.dtype());
}

void LogsumexpInferMeta(const MetaTensor& x, const IntArray& axis, bool keepdim, bool reduce_all,
                        MetaTensor* out) {
  *out = MetaTensor(reduced_shape(x.shape(), axis, keepdim, reduce_all), x.dtype());
}

void ReduceWithOutGradInferMeta(const MetaTensor& x, const MetaTensor& out,
                                const MetaTensor& out_grad, const IntArray& axis, bool keepdim,
                                bool reduce_all, MetaTensor* x_grad) {
  ReduceGradInferMeta(x, out_grad, axis, keepdim, reduce_all, x_grad);
  expect_floating("out", out);
  expect_shape("out", out, out_grad.shape());
}

void CumsumInferMeta(const MetaTensor& x, Scalar axis, bool flatten, MetaTensor* out) {
  *out = MetaTensor(flatten ? Shape{x.numel()} : x.shape(),
                    x.dtype() == DType::boolean ? DType::int64 : x.dtype());
  normalize_axis(integer_of("axis", axis), out->rank());
}

void FloatingGradInferMeta(const MetaTensor& x, MetaTensor* x_grad) {
  expect_floating("x", x);
  *x_grad = x;
}

void ArgMinMaxInferMeta(const MetaTensor& x, Scalar axis, bool keepdims, bool flatten, DType dtype,
                        MetaTensor* out) {
  if (dtype == DType::undefined) dtype = DType::int64;
  expect_indices("dtype", MetaTensor({}, dtype));
  const int64_t along = integer_of("axis", axis);
  const int64_t size = flatten ? x.numel() : split_at_axis(x.shape(), along).size;
  if (size == 0)
    throw ValueError("x has shape ", x.shape(), ", so there is nothing to choose from");
  if (dtype == DType::int32 && size > INT_MAX) {
    throw ValueError("int32 cannot index ", size, " elements");
  }
  *out =
      MetaTensor(reduced_shape(x.shape(), flatten ? IntArray{} : IntArray{along}, keepdims), dtype);
}

}  // namespace opwright::infer_meta
