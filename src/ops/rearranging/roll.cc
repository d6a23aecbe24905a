#include <algorithm>
#include <cstring>

#include "ops/common/window.h"
#include "ops/rearranging/tiling.h"
#include "opwright/op/assign.h"
#include "opwright/op/flip.h"
#include "opwright/op/roll.h"
#include "opwright/op/tile.h"
#include "opwright/op/tril.h"
#include "opwright/op/triu.h"

namespace opwright::kernels {

using namespace support;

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

// Keeps, of each row r, the columns before r + offset, or else those from there on.
void copy_triangle(const Tensor& x, const void* source, int64_t offset, bool keeps_left,
                   void* target) {
  if (x.numel() == 0) return;
  const int64_t rows = x.dim(-2);
  const int64_t columns = x.dim(-1);
  const int64_t item = size_of(x.dtype());
  const int64_t width = columns * item;
  parallel_for(x.numel() / columns, grain_for(columns), [&](int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; ++row) {
      const char* from = static_cast<const char*>(source) + row * width;
      char* to = static_cast<char*>(target) + row * width;
      const int64_t cut = std::clamp<int64_t>(row % rows + offset, 0, columns) * item;
      if (keeps_left) {
        std::memcpy(to, from, cut);
        std::memset(to + cut, 0, width - cut);
      } else {
        std::memset(to, 0, cut);
        std::memcpy(to + cut, from + cut, width - cut);
      }
    }
  });
}

}  // namespace

template <typename T>
void assign(const Context& ctx, const Tensor& x, Tensor* out) {
  ctx.copy(x, out);
}
OPWRIGHT_INSTANTIATE(assign);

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

template <typename T>
void flip(const Context& ctx, const Tensor& x, const IntArray& axis, Tensor* out) {
  if (x.rank() == 0) return ctx.copy(x, out);
  const IntArray minus_ones(axis.size(), -1);
  const Window reversed =
      sliced(x.shape(), axis, minus_ones, IntArray(axis.size(), INT64_MIN), minus_ones);
  ctx.copy(reversed.of(x), out);
}
OPWRIGHT_INSTANTIATE(flip);

template <typename T>
void roll(const Context& ctx, const Tensor& x, const IntArray& shifts, const IntArray& axis,
          Tensor* out) {
  roll_any(ctx, x, shifts, axis, out);
}
OPWRIGHT_INSTANTIATE(roll);

template <typename T>
void tril(const Context&, const Tensor& x, int diagonal, Tensor* out) {
  copy_triangle(x, x.data<T>(), int64_t{diagonal} + 1, true, out->data<T>());
}
OPWRIGHT_INSTANTIATE(tril);

template <typename T>
void triu(const Context&, const Tensor& x, int diagonal, Tensor* out) {
  copy_triangle(x, x.data<T>(), diagonal, false, out->data<T>());
}
OPWRIGHT_INSTANTIATE(triu);

}  // namespace opwright::kernels
