// Products run in double or in 64-bit integers, which wrap around.
#include <functional>

#include "ops/common/op.h"
#include "ops/reductions/reduction.h"

namespace opwright {

void infer_meta::ProdInferMeta(In x, const IntArray& axis, bool keepdim, bool reduce_all, Out out) {
  const bool is_narrow = !is_floating(x.dtype()) && size_of(x.dtype()) < 4;
  *out = MetaTensor(reduced_shape(x.shape(), axis, keepdim, reduce_all),
                    is_narrow ? DType::int64 : x.dtype());
}

namespace kernels {
namespace {

template <typename T>
void multiply_floats(AxisSplit split, const T* values, double* totals) {
  fold(
      split, 1.0, [=](int64_t element, int64_t) -> double { return values[element]; },
      std::multiplies<double>(), totals);
}

void multiply_integers(AxisSplit split, const int64_t* values, int64_t* totals) {
  fold<int64_t>(
      split, 1, [=](int64_t element, int64_t) { return values[element]; },
      [](uint64_t a, uint64_t b) { return static_cast<int64_t>(a * b); }, totals);
}

}  // namespace

template <typename T>
void prod(const Context& ctx, const Tensor& x, const IntArray& axis, bool reduce_all, Tensor* out) {
  const Reduction reduction(x.shape(), axis, reduce_all);
  const Tensor arranged = reduction.arranged(ctx, x);
  Tensor totals = ctx.empty(out->shape(), is_floating(x.dtype()) ? DType::float64 : DType::int64);
  if constexpr (std::is_floating_point_v<T>) {
    multiply_floats(reduction.split(), arranged.data<T>(), totals.data<double>());
  } else {
    const Tensor wide = ctx.contiguous(arranged, DType::int64);
    multiply_integers(reduction.split(), wide.data<int64_t>(), totals.data<int64_t>());
  }
  ctx.copy(totals, out);
}
OPWRIGHT_INSTANTIATE(prod);

// Each element gets the product of those before it times that of those after it. Dividing the
// whole product by the element would fail for zeros, and where that product underflows.
template <typename T>
void prod_grad(const Context& ctx, const Tensor& x, const Tensor& out_grad, const IntArray& axis,
               bool reduce_all, Tensor* x_grad) {
  if (x.numel() == 0) return;
  const Reduction reduction(x.shape(), axis, reduce_all);
  const AxisSplit split = reduction.split();
  const Tensor arranged = reduction.arranged(ctx, x);
  Tensor result = reduction.gradient_buffer(ctx, *x_grad);
  Tensor scratch = x.dtype() == DType::float64 ? result : ctx.empty(x.shape(), DType::float64);
  const T* values = arranged.data<T>();
  const T* g = out_grad.data<T>();
  double* before = scratch.data<double>();
  T* dx = result.data<T>();
  const auto sweep = [=](int64_t outer, int64_t first, auto count, double* running) {
    const int64_t start = outer * split.size * split.inner + first;
    const int64_t stop = start + split.size * split.inner;
    for (int64_t i = 0; i < count; ++i) running[i] = 1;
    for (int64_t row = start; row < stop; row += split.inner) {
      for (int64_t i = 0; i < count; ++i) {
        before[row + i] = running[i];
        running[i] *= values[row + i];
      }
    }
    for (int64_t i = 0; i < count; ++i) running[i] = g[outer * split.inner + first + i];
    for (int64_t row = stop - split.inner; row >= start; row -= split.inner) {
      for (int64_t i = 0; i < count; ++i) {
        dx[row + i] = before[row + i] * running[i];
        running[i] *= values[row + i];
      }
    }
  };
  for_each_column_block(split, [&](int64_t outer, int64_t first, int64_t count) {
    if (count == 1) {
      double in_a_register;
      return sweep(outer, first, std::integral_constant<int64_t, 1>(), &in_a_register);
    }
    double running[kColumnsPerBlock];
    sweep(outer, first, count, running);
  });
  reduction.commit(ctx, result, x_grad);
}
OPWRIGHT_INSTANTIATE(prod_grad);

}  // namespace kernels

namespace {

// For each element of each row, `factor` times the product of the row's other elements. The halves
// of a row are multiplied until one element is left. Nothing is divided, so zeros are no special
// case at any order.
Tensor product_of_others(const Tensor& rows, const Tensor& factor) {
  const int64_t length = rows.dim(1);
  if (length == 1) return factor;
  const int64_t half = length / 2;
  const TensorList parts = ops::split(rows, {half, half, length % 2}, 1);
  const Tensor pairs = ops::concat({parts[0] * parts[1], parts[2]}, 1);
  const TensorList outside = ops::split(product_of_others(pairs, factor), {half, length % 2}, 1);
  return ops::concat({outside[0] * parts[1], outside[0] * parts[0], outside[1]}, 1);
}

}  // namespace

void composite::prod_grad(const Tensor& x, const Tensor&, const Tensor& out_grad,
                          const IntArray& axis, bool keepdim, bool reduce_all, Tensor* x_grad) {
  if (x.numel() == 0) return sum_grad(x, out_grad, axis, keepdim, reduce_all, x_grad);
  const IntArray order = reduced_axes_last(x.rank(), axis, reduce_all);
  const Tensor moved = ops::transpose(x, order);
  const int64_t count = out_grad.numel();
  const Tensor rows = product_of_others(ops::reshape(moved, {count, x.numel() / count}),
                                        ops::reshape(out_grad, {count, 1}));
  *x_grad = ops::transpose(ops::reshape(rows, moved.shape()), inverse_permutation(x.rank(), order));
}

}  // namespace opwright
