#include "ops/common/op.h"

namespace opwright {

void infer_meta::UnfoldAxisInferMeta(In input, int64_t axis, int64_t size, int64_t step, Out out) {
  Shape shape = input.shape();
  int64_t alone = 1;
  const int64_t at = normalize_axis(axis, std::max<int64_t>(input.rank(), 1));
  int64_t& length = shape.empty() ? alone : shape[at];
  if (size < 0 || size > length) throw ValueError("size must be in [0, ", length, "], not ", size);
  if (step <= 0) throw ValueError("step must be positive, but is ", step);
  length = (length - size) / step + 1;
  shape.push_back(size);
  numel_of(shape);
  *out = MetaTensor(shape, input.dtype());
}

void infer_meta::AsStridedInferMeta(In input, const IntArray& dims, const IntArray& stride,
                                    int64_t offset, Out out) {
  if (dims.size() != stride.size()) throw ValueError("dims and stride differ in length");
  const int64_t item = size_of(input.dtype());
  if (offset < 0 || offset % item != 0) {
    throw ValueError("offset counts bytes, so it must be 0, ", item, " and so on, but is ", offset);
  }
  *out = MetaTensor(dims, input.dtype());
  if (out->numel() == 0) return;
  // These cannot overflow, and are exact until they are far out of range.
  long double lowest = offset / item, highest = lowest;
  for (size_t i = 0; i < dims.size(); ++i) {
    (stride[i] < 0 ? lowest : highest) += (dims[i] - 1.0L) * stride[i];
  }
  if (lowest < 0 || highest >= input.numel()) {
    throw ValueError("dims ", dims, " with stride ", stride, " at offset ", offset,
                     " reach outside the ", input.numel(), " elements of input");
  }
}

namespace kernels {

template <typename T>
void tensor_unfold(const Context&, const Tensor& input, int64_t axis, int64_t size, int64_t step,
                   Tensor* out) {
  MetaTensor meta;
  infer_meta::UnfoldAxisInferMeta(input.meta(), axis, size, step, &meta);
  IntArray strides = input.strides();
  strides.push_back(1);
  if (input.rank() > 0) {
    axis = normalize_axis(axis, input.rank());
    strides.back() = strides[axis];
    if (meta.dim(axis) > 1) strides[axis] *= step;
  }
  *out = input.as_strided(meta.shape(), strides);
}
OPWRIGHT_INSTANTIATE(tensor_unfold);

template <typename T>
void as_strided(const Context& ctx, const Tensor& input, const IntArray& dims,
                const IntArray& stride, int64_t offset, Tensor* out) {
  *out = ctx.contiguous(input).as_strided(dims, stride, offset / size_of(input.dtype()));
}
OPWRIGHT_INSTANTIATE(as_strided);

}  // namespace kernels
}  // namespace opwright
