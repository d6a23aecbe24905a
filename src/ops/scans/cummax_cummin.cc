#include <limits>

#include "ops/scans/scan.h"

namespace opwright {

void infer_meta::RunningExtremeInferMeta(In x, int axis, DType dtype, Out out, Out indices) {
  const int64_t size = split_at_axis(x.shape(), axis).size;
  *out = x;
  *indices = MetaTensor(x.shape(), dtype == DType::undefined ? DType::int64 : dtype);
  expect_indices("dtype", *indices);
  if (dtype == DType::int32 && size > std::numeric_limits<int32_t>::max()) {
    throw ValueError("int32 cannot hold the indices of an axis of size ", size);
  }
}

void infer_meta::RunningExtremeGradInferMeta(In x, In indices, Out x_grad) {
  SortGradInferMeta(x, indices, x_grad);
  expect_shape("indices", indices, x.shape());
}

namespace kernels {

template <typename T>
void running_extreme(const Context& ctx, const Tensor& x, int axis, bool largest, Tensor* out,
                     Tensor* indices) {
  // Another library's bools may be any byte.
  using Item = std::conditional_t<std::is_same_v<T, bool>, uint8_t, T>;
  struct Leader {
    Item value;
    int64_t position;
  };
  const bool is_wide = indices->dtype() == DType::int64;
  Tensor positions = is_wide ? *indices : ctx.empty(x.shape(), DType::int64);
  scan(split_at_axis(x.shape(), axis), /*reverse=*/false, Leader{},
       [largest, from = reinterpret_cast<const Item*>(x.data<T>()), to = out->data<T>(),
        where = positions.data<int64_t>()](Leader& leader, ScanPoint at) {
         const Item value = static_cast<T>(from[at.element]);
         const bool leads = largest ? value >= leader.value : value <= leader.value;
         if (leads || value != value || at.position == 0) leader = {value, at.position};
         to[at.element] = leader.value;
         where[at.element] = leader.position;
       });
  if (!is_wide) ctx.copy(positions, indices);
}
OPWRIGHT_INSTANTIATE(running_extreme);

// An index repeats for long runs, each of which is summed in double.
template <typename T>
void running_extreme_grad(const Context& ctx, const Tensor& indices, const Tensor& out_grad,
                          int axis, Tensor* x_grad) {
  const AxisSplit split = split_at_axis(x_grad->shape(), axis);
  const Tensor positions = ctx.contiguous(indices, DType::int64);
  ctx.fill(0, x_grad);
  struct Run {
    T* target;
    double total;
  };
  scan(split, /*reverse=*/false, Run{},
       [split, where = positions.data<int64_t>(), g = out_grad.data<T>(), dx = x_grad->data<T>()](
           Run& run, ScanPoint at) {
         const int64_t position = where[at.element];
         if (position < 0 || position >= split.size) {
           throw IndexError("index ", position, " is out of range for an axis of size ",
                            split.size);
         }
         T* target = dx + at.element + (position - at.position) * split.inner;
         if (target != run.target) run = {target, *target};
         *target = static_cast<T>(run.total += g[at.element]);
       });
}
OPWRIGHT_INSTANTIATE(running_extreme_grad);

}  // namespace kernels
}  // namespace opwright
