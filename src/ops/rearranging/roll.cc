#include "ops/common/op.h"
#include "ops/common/window.h"

namespace opwright {

void infer_meta::RollInferMeta(In x, const IntArray& shifts, const IntArray& axis, Out out) {
  if (shifts.size() != (axis.empty() ? 1 : axis.size())) {
    throw ValueError("shifts must hold one shift for each of axis ", axis,
                     ", or one if that is empty, but is ", shifts);
  }
  for (const int64_t each : axis) normalize_axis(each, x.rank());
  *out = x;
}

namespace kernels {
namespace {

// Each shifted axis from `axis` on cuts the copy in two: what moves along, and what wraps round.
void copy_rolled(const Context& ctx, const Tensor& source, const IntArray& shifts, int64_t axis,
                 Tensor target) {
  while (axis < source.rank() && shifts[axis] == 0) ++axis;
  if (axis == source.rank()) return ctx.copy(source, &target);
  const int64_t shift = shifts[axis];
  const int64_t rest = source.shape()[axis] - shift;
  copy_rolled(ctx, narrowed(source, axis, 0, rest), shifts, axis + 1,
              narrowed(target, axis, shift, rest));
  copy_rolled(ctx, narrowed(source, axis, rest, shift), shifts, axis + 1,
              narrowed(target, axis, 0, shift));
}

void roll_any(const Context& ctx, const Tensor& x, const IntArray& shifts, const IntArray& axis,
              Tensor* out) {
  if (x.numel() <= 1) return ctx.copy(x, out);
  const Shape shape = axis.empty() ? Shape{x.numel()} : x.shape();
  IntArray totals(shape.size(), 0);
  for (size_t i = 0; i < shifts.size(); ++i) {
    const int64_t along = axis.empty() ? 0 : normalize_axis(axis[i], x.rank());
    totals[along] = (totals[along] + shifts[i] % shape[along] + shape[along]) % shape[along];
  }
  copy_rolled(ctx, ctx.reshape(x, shape), totals, 0, ctx.reshape(*out, shape));
}

}  // namespace

template <typename T>
void roll(const Context& ctx, const Tensor& x, const IntArray& shifts, const IntArray& axis,
          Tensor* out) {
  roll_any(ctx, x, shifts, axis, out);
}
OPWRIGHT_INSTANTIATE(roll);

}  // namespace kernels

void composite::roll_grad(const Tensor& x, const Tensor& out_grad, const IntArray& shifts,
                          const IntArray& axis, Tensor* x_grad) {
  IntArray back = shifts;
  for (size_t i = 0; i < back.size(); ++i) {
    const int64_t period = axis.empty() || x.rank() == 0 ? x.numel() : x.dim(axis[i]);
    back[i] = period > 0 ? -(shifts[i] % period) : 0;
  }
  *x_grad = ops::roll(out_grad, back, axis);
}

}  // namespace opwright
