#include "ops/common/matrices.h"
#include "ops/common/op.h"
#include "ops/linalg/integers.h"

namespace opwright {

void infer_meta::AddmmInferMeta(In input, In x, In y, double beta, double alpha, Out out) {
  expect_alike("input", input, "x", x);
  expect_alike("x", x, "y", y);
  if (x.rank() != 2 || y.rank() != 2 || x.dim(1) != y.dim(0)) {
    throw ValueError("x and y must have shapes [m, k] and [k, n], but have ", x.shape(), " and ",
                     y.shape());
  }
  const Shape shape{x.dim(0), y.dim(1)};
  if (!broadcasts_to(input.shape(), shape)) {
    throw ValueError("input must broadcast to ", shape, ", but has shape ", input.shape());
  }
  *out = MetaTensor(shape, promote(input.dtype(), promote(x.dtype(), y.dtype())));
  expect_factor("beta", beta, out->dtype());
  expect_factor("alpha", alpha, out->dtype());
}

namespace kernels {
namespace {

// out = factor * x, or plus that if it accumulates, for contiguous tensors.
template <typename T, typename From>
void write_scaled(const Context& ctx, Widened<T> factor, const Tensor& x, Tensor* out) {
  parallel_for(x.numel(), grain_for(1), [&](int64_t begin, int64_t end) {
    constexpr int64_t kStretch = 1024;
    Widened<T> values[kStretch], totals[kStretch];
    for (int64_t first = begin; first < end; first += kStretch) {
      const int64_t count = std::min(kStretch, end - first);
      widen(x.data<From>() + first, count, values);
      for (int64_t i = 0; i < count; ++i) values[i] *= factor;
      if (ctx.accumulates(out)) {
        widen(out->data<T>() + first, count, totals);
        for (int64_t i = 0; i < count; ++i) values[i] += totals[i];
      }
      narrow(values, count, out->data<T>() + first);
    }
  });
}

// The gradient of a tensor that was broadcast to a matrix, and scaled.
template <typename T>
void write_scaled_sum(const Context& ctx, Widened<T> factor, const Tensor& matrix, Tensor* out) {
  if (out->numel() == matrix.numel())
    return write_scaled<T, T>(ctx, factor, ctx.contiguous(matrix), out);
  if (out->numel() == 0) return;
  Tensor sums = ctx.empty(out->shape(), dtype_of<Widened<T>>);
  if (is_16bit(matrix.dtype())) {
    const Tensor rows = out->rank() == 2 && out->dim(0) != 1 ? transposed(matrix) : matrix;
    Tensor row = ctx.empty({rows.dim(1)}, sums.dtype());
    sum_of_rows<T>(ctx, rows, &row);
    Tensor flat = ctx.reshape(sums, {sums.numel()});
    ctx.sum_to(row, &flat);
  } else {
    ctx.sum_to(matrix, &sums);
  }
  write_scaled<T, Widened<T>>(ctx, factor, sums, out);
}

}  // namespace

// In place, `out` is `input`, with any strides.
template <typename T>
void addmm(const Context& ctx, const Tensor& input, const Tensor& x, const Tensor& y, double beta,
           double alpha, Tensor* out) {
  const auto is_out = [&](const Tensor& each) { return each.data<T>() == out->data<T>(); };
  // An operand that overlaps `out` in any other way has been copied already.
  const Tensor a = is_out(x) ? copy_of(ctx, x, x.shape()) : x;
  const Tensor b = is_out(y) ? copy_of(ctx, y, y.shape()) : y;
  if (beta != 0 && !is_out(input)) ctx.copy(input, out);
  if constexpr (std::is_integral_v<T>) {
    Tensor sums = ctx.empty(out->shape(), out->dtype());
    multiply_integers<T>(ctx, a, b, sums);
    const Tensor addends = beta == 0 ? sums : ctx.contiguous(*out);
    const Wrapping<T> of_product = static_cast<T>(alpha), of_input = static_cast<T>(beta);
    for (int64_t i = 0; i < sums.numel(); ++i) {
      sums.data<T>()[i] = of_product * sums.data<T>()[i] + of_input * addends.data<T>()[i];
    }
    ctx.copy(sums, out);
  } else {
    add_product<T>(ctx, alpha, a, b, beta, out);
  }
}
OPWRIGHT_INSTANTIATE(addmm);

template <typename T>
void addmm_grad(const Context& ctx, const Tensor& x, const Tensor& y, const Tensor& out_grad,
                double alpha, double beta, Tensor* input_grad, Tensor* x_grad, Tensor* y_grad) {
  if (input_grad) write_scaled_sum<T>(ctx, beta, out_grad, input_grad);
  if (x_grad) add_product<T>(ctx, alpha, out_grad, transposed(y), ctx.accumulates(x_grad), x_grad);
  if (y_grad) add_product<T>(ctx, alpha, transposed(x), out_grad, ctx.accumulates(y_grad), y_grad);
}
OPWRIGHT_INSTANTIATE(addmm_grad);

}  // namespace kernels

void composite::addmm_grad(const Tensor& input, const Tensor& x, const Tensor& y,
                           const Tensor& out_grad, double alpha, double beta, Tensor* input_grad,
                           Tensor* x_grad, Tensor* y_grad) {
  if (input_grad) *input_grad = sum_to(out_grad, input.shape()) * beta;
  if (x_grad) *x_grad = ops::matmul(out_grad, y, false, true) * alpha;
  if (y_grad) *y_grad = ops::matmul(x, out_grad, true, false) * alpha;
}

}  // namespace opwright
