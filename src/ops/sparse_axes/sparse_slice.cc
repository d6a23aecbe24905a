#include "ops/common/op.h"
#include "ops/common/window.h"
#include "ops/sparse_axes/moving.h"

namespace opwright {

void infer_meta::sparse::SliceInferMeta(In x, const IntArray& axes, const IntArray& starts,
                                        const IntArray& ends, Out out) {
  *out = {sliced_densely(x.shape(), axes, starts, ends, {}).shape, x.dtype()};
}

namespace kernels {
namespace {

Keys in_window(const MetaTensor& x, const Window& window) {
  return map_keys(element_keys(x), x.shape(), [&](const IntArray& indices) -> int64_t {
    int64_t key = 0;
    for (size_t axis = 0; axis < indices.size(); ++axis) {
      const int64_t index = indices[axis] - window.starts[axis];
      if (index < 0 || index >= window.shape[axis]) return -1;
      key = key * window.shape[axis] + index;
    }
    return key;
  });
}

}  // namespace

template <typename T>
void sparse_slice(const Context& ctx, const Tensor& x, const IntArray& axes, const IntArray& starts,
                  const IntArray& ends, Tensor* out) {
  const Window window = sliced_densely(x.shape(), axes, starts, ends, {});
  *out = moved(ctx, x, window.shape, in_window(x.meta(), window));
}
OPWRIGHT_INSTANTIATE(sparse_slice);

template <typename T>
void sparse_slice_grad(const Context& ctx, const Tensor& out_grad, const IntArray& axes,
                       const IntArray& starts, const IntArray& ends, Tensor* x_grad) {
  const Window window = sliced_densely(x_grad->shape(), axes, starts, ends, {});
  move_back(ctx, out_grad, in_window(x_grad->meta(), window), x_grad);
}
OPWRIGHT_INSTANTIATE(sparse_slice_grad);

}  // namespace kernels
}  // namespace opwright
