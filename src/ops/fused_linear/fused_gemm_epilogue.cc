#include "ops/common/column_sums.h"
#include "ops/common/fused.h"
#include "ops/linalg/matrices.h"
#include "opwright/gemm.h"
#include "opwright/math.h"
#include "opwright/op/fused_gemm_epilogue.h"
#include "opwright/op/fused_linear_param_grad_add.h"

namespace opwright::kernels {
namespace {

using namespace support;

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

template <typename T>
void write_product(const Context& ctx, const Tensor& a, const Tensor& b, bool transposes,
                   Tensor out) {
  if (transposes) return multiply_matrices<T>(ctx, transposed(b), transposed(a), out);
  multiply_matrices<T>(ctx, a, b, out);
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

template <typename T>
void fused_linear_param_grad_add(const Context& ctx, const Tensor& x, const Tensor& dout,
                                 const Tensor& dweight, const Tensor& dbias, Tensor* dweight_out,
                                 Tensor* dbias_out) {
  const Tensor a = ctx.reshape(x, as_matrix(x.shape(), false));
  const Tensor g = ctx.reshape(dout, as_matrix(dout.shape(), false));
  if (dweight) ctx.copy(dweight, dweight_out);
  add_product<T>(ctx, 1, transposed(a), g, dweight ? 1 : 0, dweight_out);
  if (!*dbias_out) return;
  ctx.sum_to(g, dbias_out);
  if (dbias) add_row(dbias.data<T>(), dbias.numel(), dbias_out->data<T>());
}
OPWRIGHT_INSTANTIATE(fused_linear_param_grad_add);

}  // namespace opwright::kernels
