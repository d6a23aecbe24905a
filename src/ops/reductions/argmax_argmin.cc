#include <climits>
#include <functional>

#include "ops/common/op.h"

namespace opwright {

void infer_meta::ArgMinMaxInferMeta(In x, Scalar axis, bool keepdims, bool flatten, DType dtype,
                                    Out out) {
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

namespace kernels {
namespace {

// The first element that no other beats. NaN beats everything.
template <typename T, typename Beats>
void find_best(const Context& ctx, const Tensor& x, Scalar axis, bool flatten, Tensor* out) {
  const AxisSplit split =
      flatten ? AxisSplit{1, x.numel(), 1} : split_at_axis(x.shape(), axis.to<int64_t>());
  Tensor indices = out->dtype() == DType::int64 ? *out : ctx.empty(out->shape(), DType::int64);
  const T* values = x.data<T>();
  int64_t* found = indices.data<int64_t>();
  parallel_for(out->numel(), grain_for(split.size), [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      const T* line = values + i / split.inner * split.size * split.inner + i % split.inner;
      T best = line[0];
      found[i] = 0;
      for (int64_t k = 1; k < split.size && best == best; ++k) {
        const T value = line[k * split.inner];
        if (Beats()(value, best) || value != value) {
          best = value;
          found[i] = k;
        }
      }
    }
  });
  if (out->dtype() != DType::int64) ctx.copy(indices, out);
}

}  // namespace

template <typename T>
void argmax(const Context& ctx, const Tensor& x, Scalar axis, bool flatten, Tensor* out) {
  find_best<T, std::greater<>>(ctx, x, axis, flatten, out);
}
OPWRIGHT_INSTANTIATE(argmax);

template <typename T>
void argmin(const Context& ctx, const Tensor& x, Scalar axis, bool flatten, Tensor* out) {
  find_best<T, std::less<>>(ctx, x, axis, flatten, out);
}
OPWRIGHT_INSTANTIATE(argmin);

}  // namespace kernels
}  // namespace opwright
