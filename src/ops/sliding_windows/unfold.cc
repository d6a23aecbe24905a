#include "ops/common/long_sums.h"
#include "ops/common/op.h"
#include "ops/sliding_windows/patches.h"

namespace opwright {

void infer_meta::UnfoldInferMeta(In x, const IntArray& kernel_sizes, const IntArray& strides,
                                 const IntArray& paddings, const IntArray& dilations, Out out) {
  const Images patches = read_unfolding(x.shape(), kernel_sizes, strides, paddings, dilations).out;
  *out = MetaTensor({patches.batch, patches.channels, patches.height * patches.width}, x.dtype());
}

namespace kernels {
namespace {

// Calls body(patches, the offset of a plane of x, that of its rows of patches) for each plane.
template <typename T, typename Body>
void for_each_unfolded(const Sliding& sliding, const Body& body) {
  const Patches<T> patches(sliding, 1);
  const int64_t planes = sliding.in.batch * sliding.in.channels;
  const int64_t pixels = sliding.in.height * sliding.in.width;
  const int64_t entries = numel_of(sliding.out.shape()) / planes;
  parallel_for(planes, grain_for(entries), [&](int64_t begin, int64_t end) {
    for (int64_t plane = begin; plane < end; ++plane)
      body(patches, plane * pixels, plane * entries);
  });
}

template <typename T>
void fold_planes(const Sliding& sliding, const T* matrix, T* images) {
  for_each_unfolded<T>(sliding, [&](const Patches<T>& patches, int64_t pixel, int64_t entry) {
    std::fill_n(images + pixel, sliding.in.height * sliding.in.width, 0);
    patches.add_back(matrix + entry, {0, sliding.out.height}, images + pixel);
  });
}

}  // namespace

template <typename T>
void unfold(const Context& ctx, const Tensor& x, const IntArray& kernel_sizes,
            const IntArray& strides, const IntArray& paddings, const IntArray& dilations,
            Tensor* out) {
  if (x.numel() == 0 || out->numel() == 0) return ctx.fill(0, out);
  const Sliding sliding = read_unfolding(x.shape(), kernel_sizes, strides, paddings, dilations);
  for_each_unfolded<T>(sliding, [&](const Patches<T>& patches, int64_t pixel, int64_t entry) {
    patches.gather(x.data<T>() + pixel, {0, sliding.out.height}, out->data<T>() + entry);
  });
}
OPWRIGHT_INSTANTIATE(unfold);

template <typename T>
void unfold_grad(const Context& ctx, const Tensor& out_grad, const IntArray& kernel_sizes,
                 const IntArray& strides, const IntArray& paddings, const IntArray& dilations,
                 Tensor* x_grad) {
  if (x_grad->numel() == 0 || out_grad.numel() == 0) return ctx.fill(0, x_grad);
  const Sliding sliding =
      read_unfolding(x_grad->shape(), kernel_sizes, strides, paddings, dilations);
  const auto overlap = [](const Windows& windows) {
    return std::min(windows.kernel, windows.count);
  };
  if (!is_long_sum<T>(overlap(sliding.rows) * overlap(sliding.columns))) {
    return fold_planes(sliding, out_grad.data<T>(), x_grad->data<T>());
  }
  Tensor sums = ctx.empty(x_grad->shape(), DType::float64);
  fold_planes(sliding, ctx.contiguous(out_grad, DType::float64).data<double>(),
              sums.data<double>());
  ctx.copy(sums, x_grad);
}
OPWRIGHT_INSTANTIATE(unfold_grad);

}  // namespace kernels
}  // namespace opwright
