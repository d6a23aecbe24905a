#include "ops/common/column_sums.h"
#include "ops/common/matrices.h"
#include "ops/common/op.h"
#include "opwright/gemm.h"

namespace opwright {
namespace {

enum class Activation { none, relu, gelu };

inline Activation activation_named(const std::string& name) {
  if (name == "none") return Activation::none;
  if (name == "relu") return Activation::relu;
  if (name == "gelu") return Activation::gelu;
  throw ValueError("activation must be 'none', 'relu' or 'gelu', but is '", name, "'");
}

// gelu(x) is approximated by x * sigmoid(x * (kGeluLinear + kGeluCubic * x^2)).
inline constexpr double kGeluLinear = 1.5957691216057308;  // 2 * sqrt(2 / pi)
inline constexpr double kGeluCubic = 0.044715 * kGeluLinear;
// Further out its derivative is 0 or 1 even in double, and x^2 could overflow.
inline constexpr double kGeluReach = 30;

Shape product_shape(In x, In y, bool trans_x, bool trans_y) {
  expect_rank("x", x, 2, true);
  expect_rank("y", y, 2);
  if (x.dim(trans_x ? 0 : -1) != y.dim(trans_y ? 1 : 0)) {
    throw ValueError("the ", trans_x ? "first" : "last", " axis of x must match the ",
                     trans_y ? "last" : "first", " of y, but their shapes are ", x.shape(), " and ",
                     y.shape());
  }
  Shape shape(x.shape().begin() + trans_x, x.shape().end() - !trans_x);
  shape.push_back(y.dim(trans_y ? 0 : 1));
  return shape;
}

}  // namespace

void infer_meta::FusedGemmEpilogueInferMeta(In x, In y, In bias, bool trans_x, bool trans_y,
                                            const std::string& activation, Out out,
                                            Out reserve_space) {
  const Shape shape = product_shape(x, y, trans_x, trans_y);
  expect_floats("bias", bias, {shape.back()});
  *out = MetaTensor(shape, promote(promote(x.dtype(), y.dtype()), bias.dtype()));
  if (activation_named(activation) != Activation::none) *reserve_space = *out;
}

void infer_meta::FusedGemmEpilogueGradInferMeta(In x, In y, In reserve_space, In out_grad,
                                                bool trans_x, bool trans_y,
                                                const std::string& activation, Out x_grad,
                                                Out y_grad, Out bias_grad) {
  const Shape shape = product_shape(x, y, trans_x, trans_y);
  expect_floats("out_grad", out_grad, shape);
  expect_floats("reserve_space", reserve_space, shape);
  if (activation_named(activation) != Activation::none && !reserve_space) {
    throw TypeError("reserve_space must be a tensor for '", activation, "', but is None");
  }
  *x_grad = x;
  *y_grad = y;
  *bias_grad = MetaTensor({shape.back()}, out_grad.dtype());
}

namespace kernels {
namespace {

template <typename T>
[[gnu::always_inline]] inline T gelu_gate(T x) {
  return math::sigmoid(x * (T(kGeluLinear) + T(kGeluCubic) * x * x));
}

template <typename T>
void activate(Activation activation, T* x, int64_t count) {
  vectorized([=] {
    if (activation == Activation::relu) {
      for (int64_t i = 0; i < count; ++i) x[i] = x[i] <= 0 ? 0 : x[i];
    } else {
      for (int64_t i = 0; i < count; ++i) x[i] *= gelu_gate(x[i]);
    }
  });
}

template <typename T>
[[gnu::always_inline]] inline void activation_grad(Activation activation, const T* x, const T* g,
                                                   int64_t count, T* dx) {
  if (activation == Activation::relu) {
    OPWRIGHT_INDEPENDENT
    for (int64_t i = 0; i < count; ++i) {
      const T incoming = g[i];
      dx[i] = x[i] <= 0 ? 0 : incoming;
    }
    return;
  }
  OPWRIGHT_INDEPENDENT
  for (int64_t i = 0; i < count; ++i) {
    const T near = math::minimum(math::maximum(x[i], T(-kGeluReach)), T(kGeluReach));
    const T gate = gelu_gate(near);
    const T slope = T(kGeluLinear) + T(3 * kGeluCubic) * near * near;
    dx[i] = g[i] * (gate + gate * (1 - gate) * near * slope);
  }
}

// One row's, which is also added to `sums` unless that is null.
template <typename T>
void activation_row_grad(Activation activation, const T* x, const T* g, int64_t count, T* dx,
                         Widened<T>* sums) {
  if constexpr (std::is_floating_point_v<T>) {
    vectorized([=] {
      activation_grad(activation, x, g, count, dx);
      add_row(dx, count, sums);
    });
  } else {
    constexpr int64_t kStretch = 512;
    float wide_x[kStretch], wide_g[kStretch], wide_dx[kStretch];
    for (int64_t at = 0; at < count; at += kStretch) {
      const int64_t length = std::min(kStretch, count - at);
      widen(x + at, length, wide_x);
      widen(g + at, length, wide_g);
      activation_row_grad(activation, +wide_x, +wide_g, length, wide_dx, sums ? sums + at : sums);
      narrow(wide_dx, length, dx + at);
    }
  }
}

// The gradient before the activation, as a matrix. The bias's is summed in the same pass.
template <typename T>
Tensor epilogue_grad(const Context& ctx, Activation activation, const Tensor& before,
                     const Tensor& out_grad, Tensor* bias_grad) {
  const Tensor rows = ctx.reshape(out_grad, as_matrix(out_grad.shape(), false));
  if (activation == Activation::none || rows.numel() == 0) {
    if (bias_grad) sum_of_rows<T>(ctx, rows, bias_grad);
    return rows;
  }
  const int64_t n = rows.dim(1);
  const RowBlocks blocks(rows.dim(0), n);
  ColumnSums<Widened<T>> bias_sums(ctx, bias_grad, blocks);
  Tensor result = ctx.empty(rows.shape(), dtype_of<T>);
  const T* x = before.data<T>();
  const T* g = rows.data<T>();
  T* dx = result.data<T>();
  blocks.for_each([&](int64_t block, int64_t begin, int64_t end) {
    Widened<T>* db = bias_sums.start_block(block);
    for (int64_t at = begin * n; at < end * n; at += n) {
      activation_row_grad(activation, x + at, g + at, n, dx + at, db);
    }
  });
  bias_sums.finish(ctx);
  return result;
}

}  // namespace

// Each block of the product gets its bias and activation while it is still in the cache, and before
// it is rounded.
template <typename T>
void fused_gemm_epilogue(const Context& ctx, const Tensor& x, const Tensor& y, const Tensor& bias,
                         bool trans_x, bool trans_y, const std::string& activation_name,
                         Tensor* out, Tensor* reserve_space) {
  if (out->numel() == 0) return;
  const Activation activation = activation_named(activation_name);
  const int64_t n = bias.numel();
  const int64_t m = out->numel() / n;
  const int64_t k = y.numel() / n;
  using Sum = Widened<T>;
  const Matrix<T> left{x.data<T>(), trans_x ? m : k, trans_x};
  const Matrix<T> right{y.data<T>(), y.dim(1), trans_y};
  const Tensor wide_bias = ctx.contiguous(bias, dtype_of<Sum>);
  T* results = out->data<T>();
  T* before = activation == Activation::none ? results : reserve_space->data<T>();
  for_each_result_block<Sum>(m, n, k, [&](const ResultBlock<Sum>& block) {
    const int64_t width = block.columns;
    gemm<T>(block.rows, width, k, 1, left.from(block.row, 0), right.from(0, block.column), 0,
            block.sums, width);
    const Sum* b = wide_bias.data<Sum>() + block.column;
    // Whole rows are adjacent in the result, so short ones are taken together.
    const int64_t batch = width == n ? 2048 / n + 1 : 1;
    for (int64_t row = 0; row < block.rows; row += batch) {
      const int64_t count = std::min(batch, block.rows - row) * width;
      const int64_t at = (block.row + row) * n + block.column;
      Sum* sums = block.sums + row * width;
      vectorized([=] {
        for (int64_t i = 0; i < count; i += width) add_row(b, width, sums + i);
      });
      narrow(sums, count, before + at);
      if (activation == Activation::none) continue;
      activate(activation, sums, count);
      narrow(sums, count, results + at);
    }
  });
}
OPWRIGHT_INSTANTIATE(fused_gemm_epilogue);

template <typename T>
void fused_gemm_epilogue_grad(const Context& ctx, const Tensor& x, const Tensor& y,
                              const Tensor& reserve_space, const Tensor& out_grad, bool trans_x,
                              bool trans_y, const std::string& activation, Tensor* x_grad,
                              Tensor* y_grad, Tensor* bias_grad) {
  const Tensor g =
      epilogue_grad<T>(ctx, activation_named(activation), reserve_space, out_grad, bias_grad);
  const Shape matrix = as_matrix(x.shape(), trans_x);
  if (x_grad) {
    write_product<T>(ctx, g, trans_y ? y : transposed(y), trans_x, ctx.reshape(*x_grad, matrix),
                     ctx.accumulates(x_grad));
  }
  if (y_grad) {
    const Tensor a = ctx.reshape(x, matrix);
    write_product<T>(ctx, trans_x ? a : transposed(a), g, trans_y, *y_grad,
                     ctx.accumulates(y_grad));
  }
}
OPWRIGHT_INSTANTIATE(fused_gemm_epilogue_grad);

}  // namespace kernels

namespace {

Tensor through_activation(Activation activation, const Tensor& x, const Tensor& g) {
  if (activation == Activation::none) return g;
  if (activation == Activation::relu) return ops::where(x <= 0, constant(0, g), g);
  const Tensor near =
      ops::minimum(ops::maximum(x, constant(-kGeluReach, x)), constant(kGeluReach, x));
  const Tensor gate = ops::sigmoid(near * (kGeluLinear + kGeluCubic * near * near));
  return g * (gate + gate * (1 - gate) * near * (kGeluLinear + 3 * kGeluCubic * near * near));
}

}  // namespace

void composite::fused_gemm_epilogue_through_product(const Tensor& x, const Tensor& y,
                                                    const Tensor& product_grad, bool trans_x,
                                                    bool trans_y, Tensor* x_grad, Tensor* y_grad,
                                                    Tensor* bias_grad) {
  const Tensor g = ops::reshape(product_grad, as_matrix(product_grad.shape(), false));
  if (x_grad) {
    *x_grad = ops::reshape(
        trans_x ? ops::matmul(y, g, trans_y, true) : ops::matmul(g, y, false, !trans_y), x.shape());
  }
  if (y_grad) {
    const Tensor a = ops::reshape(x, as_matrix(x.shape(), trans_x));
    *y_grad = trans_y ? ops::matmul(g, a, true, trans_x) : ops::matmul(a, g, !trans_x, false);
  }
  if (bias_grad) *bias_grad = ops::sum(g, {0});
}

void composite::fused_gemm_epilogue_grad(const Tensor& x, const Tensor& y,
                                         const Tensor& reserve_space, const Tensor& out_grad,
                                         bool trans_x, bool trans_y, const std::string& activation,
                                         Tensor* x_grad, Tensor* y_grad, Tensor* bias_grad) {
  const Tensor g = through_activation(activation_named(activation), reserve_space, out_grad);
  fused_gemm_epilogue_through_product(x, y, g, trans_x, trans_y, x_grad, y_grad, bias_grad);
}

}  // namespace opwright
