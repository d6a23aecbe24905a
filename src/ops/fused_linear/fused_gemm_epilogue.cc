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
void activate(Activation activation, const T* x, int64_t count, T* out) {
  parallel_for(count, grain_for(1), [=](int64_t begin, int64_t end) {
    vectorized([=] {
      if (activation == Activation::relu) {
        OPWRIGHT_INDEPENDENT
        for (int64_t i = begin; i < end; ++i) out[i] = x[i] <= 0 ? 0 : x[i];
      } else {
        OPWRIGHT_INDEPENDENT
        for (int64_t i = begin; i < end; ++i) out[i] = x[i] * gelu_gate(x[i]);
      }
    });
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

// The gradient before the activation, as a matrix. The bias's is summed in the same pass.
template <typename T>
Tensor epilogue_grad(const Context& ctx, Activation activation, const Tensor& before,
                     const Tensor& out_grad, Tensor* bias_grad) {
  const Tensor rows = ctx.reshape(out_grad, as_matrix(out_grad.shape(), false));
  if (activation == Activation::none || rows.numel() == 0) {
    if (bias_grad) ctx.sum_to(rows, bias_grad);
    return rows;
  }
  const int64_t n = rows.dim(1);
  const RowBlocks blocks(rows.dim(0), n);
  ColumnSums<T> bias_sums(ctx, bias_grad, blocks);
  Tensor result = ctx.empty(rows.shape(), dtype_of<T>);
  const T* x = before.data<T>();
  const T* g = rows.data<T>();
  T* dx = result.data<T>();
  blocks.for_each([&](int64_t block, int64_t begin, int64_t end) {
    T* db = bias_sums.start_block(block);
    vectorized([=] {
      for (int64_t at = begin * n; at < end * n; at += n) {
        activation_grad(activation, x + at, g + at, n, dx + at);
        add_row(dx + at, n, db);
      }
    });
  });
  bias_sums.finish(ctx);
  return result;
}

}  // namespace

// The product is added to the bias, one block of rows at a time, and each block is activated while
// it is still in the cache.
template <typename T>
void fused_gemm_epilogue(const Context&, const Tensor& x, const Tensor& y, const Tensor& bias,
                         bool trans_x, bool trans_y, const std::string& activation_name,
                         Tensor* out, Tensor* reserve_space) {
  if (out->numel() == 0) return;
  const Activation activation = activation_named(activation_name);
  const int64_t n = bias.numel();
  const int64_t m = out->numel() / n;
  const int64_t k = y.numel() / n;
  const Matrix<T> right{y.data<T>(), y.dim(1), trans_y};
  T* sums = (activation == Activation::none ? out : reserve_space)->template data<T>();
  // BLAS rearranges y for each block, which pays only if a block is much larger than y.
  const int64_t block = std::max<int64_t>(8 * k, 65536 / n + 1);
  // With too few blocks for the threads, they share each step instead.
  const int64_t grain = m / block >= get_num_threads() ? block : m;
  parallel_for(m, grain, [&](int64_t begin, int64_t end) {
    for (int64_t first = begin; first < end; first += block) {
      const int64_t rows = std::min(block, end - first);
      T* target = sums + first * n;
      parallel_for(rows, grain_for(n), [=, b = bias.data<T>()](int64_t from, int64_t to) {
        for (int64_t row = from; row < to; ++row) std::copy_n(b, n, target + row * n);
      });
      if (k > 0) {
        const Matrix<T> left{x.data<T>() + first * (trans_x ? 1 : k), trans_x ? m : k, trans_x};
        gemm<T>(rows, n, k, 1, left, right, 1, target, n);
      }
      if (activation == Activation::none) continue;
      activate(activation, target, rows * n, out->data<T>() + first * n);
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
  const Tensor a = ctx.reshape(x, as_matrix(x.shape(), trans_x));
  if (x_grad) {
    write_product<T>(ctx, g, trans_y ? y : transposed(y), trans_x, ctx.reshape(*x_grad, a.shape()));
  }
  if (y_grad) write_product<T>(ctx, trans_x ? a : transposed(a), g, trans_y, *y_grad);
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
