#include "ops/common/op.h"

namespace opwright {
namespace {

struct Tiling {
  // The shape that `tile` gives.
  Shape result;
  // The result with each axis split into its repeats and its size, and the source with a 1 in place
  // of the repeats. Axes of size 1 are left out, so unless the result is empty these are valid
  // shapes.
  Shape split_result;
  Shape split_source;
};

inline Tiling tiling_of(const Shape& shape, const IntArray& repeat_times) {
  Tiling tiling;
  for (size_t back = std::max(shape.size(), repeat_times.size()); back > 0; --back) {
    const int64_t size = back <= shape.size() ? shape[shape.size() - back] : 1;
    const int64_t times =
        back <= repeat_times.size() ? repeat_times[repeat_times.size() - back] : 1;
    if (times < 0) throw ValueError("repeat_times cannot be negative, but is ", repeat_times);
    int64_t product;
    if (__builtin_mul_overflow(size, times, &product)) {
      throw ValueError("repeat_times ", repeat_times, " is too large for shape ", shape);
    }
    tiling.result.push_back(product);
    if (times != 1) {
      tiling.split_result.push_back(times);
      tiling.split_source.push_back(1);
    }
    if (size != 1) {
      tiling.split_result.push_back(size);
      tiling.split_source.push_back(size);
    }
  }
  numel_of(tiling.result);
  return tiling;
}

}  // namespace

void infer_meta::TileInferMeta(In x, const IntArray& repeat_times, Out out) {
  *out = MetaTensor(tiling_of(x.shape(), repeat_times).result, x.dtype());
}

namespace kernels {

template <typename T>
void tile(const Context& ctx, const Tensor& x, const IntArray& repeat_times, Tensor* out) {
  if (out->numel() == 0) return;
  const Tiling tiling = tiling_of(x.shape(), repeat_times);
  Tensor target = ctx.reshape(*out, tiling.split_result);
  ctx.copy(ctx.reshape(x, tiling.split_source), &target);
}
OPWRIGHT_INSTANTIATE(tile);

template <typename T>
void tile_grad(const Context& ctx, const Tensor& out_grad, const IntArray& repeat_times,
               Tensor* x_grad) {
  if (out_grad.numel() == 0) return ctx.fill(0, x_grad);
  const Tiling tiling = tiling_of(x_grad->shape(), repeat_times);
  Tensor target = ctx.reshape(*x_grad, tiling.split_source);
  ctx.sum_to(ctx.reshape(out_grad, tiling.split_result), &target);
}
OPWRIGHT_INSTANTIATE(tile_grad);

}  // namespace kernels

void composite::tile_grad(const Tensor& x, const Tensor& out_grad, const IntArray& repeat_times,
                          Tensor* x_grad) {
  if (out_grad.numel() == 0) {
    // Zeros, as a sum of nothing, so that they still depend on out_grad.
    *x_grad = ops::expand(ops::sum(out_grad), x.shape());
    return;
  }
  const Tiling tiling = tiling_of(x.shape(), repeat_times);
  const Tensor total = sum_to(ops::reshape(out_grad, tiling.split_result), tiling.split_source);
  *x_grad = ops::reshape(total, x.shape());
}

}  // namespace opwright
