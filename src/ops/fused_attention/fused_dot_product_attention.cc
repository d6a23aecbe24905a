// Attention goes through one head's queries a tile at a time, so that the scores stay in the cache
// and are never stored. The gradient computes them again.
#include "ops/common/long_sums.h"
#include "ops/common/op.h"
#include "ops/fused_attention/attention_tiles.h"

namespace opwright {
namespace {

void check_attention_bias(In bias, const std::string& type, const Shape& scores) {
  if (type != "none" && type != "pre_scale_bias" && type != "post_scale_bias") {
    throw ValueError(
        "bias_type_str must be 'none', 'pre_scale_bias' or 'post_scale_bias', but is '", type, "'");
  }
  if (!bias) return;
  if (type == "none") throw ValueError("bias is given, so bias_type_str cannot be 'none'");
  expect_floating("bias", bias);
  if (!broadcasts_to(bias.shape(), scores)) {
    throw ValueError("bias must broadcast to ", scores, ", but has shape ", bias.shape());
  }
}

}  // namespace

void infer_meta::FusedDotProductAttentionInferMeta(In q, In k, In v, In bias, In cu_seqlen_q,
                                                   In cu_seqlen_kv, double scaling_factor,
                                                   double dropout_probability,
                                                   const std::string& mask_type,
                                                   const std::string& bias_type, Out out,
                                                   Out softmax_out, Out rng_state) {
  expect_rank("q", q, 4);
  expect_rank("k", k, 4);
  expect_rank("v", v, 4);
  const int64_t batch = q.dim(0);
  const int64_t heads = q.dim(2);
  expect_shape("k", k, {batch, k.dim(1), k.dim(2), q.dim(3)});
  expect_shape("v", v, {batch, k.dim(1), k.dim(2), v.dim(3)});
  if (k.dim(2) ? heads % k.dim(2) : heads) {
    throw ValueError("the heads of q must be a multiple of the ", k.dim(2), " of k, but are ",
                     heads);
  }
  expect_factor("scaling_factor", scaling_factor,
                promote(q.dtype(), promote(k.dtype(), v.dtype())));
  expect_probability("dropout_probability", dropout_probability);
  check_attention_bias(bias, bias_type, {batch, heads, q.dim(1), k.dim(1)});
  expect_both_or_neither("cu_seqlen_q", cu_seqlen_q, "cu_seqlen_kv", cu_seqlen_kv);
  if (AttentionMask(mask_type).padded && !cu_seqlen_q) {
    throw ValueError("the mask '", mask_type, "' needs cu_seqlen_q and cu_seqlen_kv");
  }
  if (cu_seqlen_q) {
    expect_indices("cu_seqlen_q", cu_seqlen_q);
    expect_indices("cu_seqlen_kv", cu_seqlen_kv);
    expect_shape("cu_seqlen_q", cu_seqlen_q, {batch + 1});
    expect_shape("cu_seqlen_kv", cu_seqlen_kv, {batch + 1});
  }
  *out = MetaTensor({batch, q.dim(1), heads, v.dim(3)}, q.dtype());
  *softmax_out = MetaTensor({batch, heads, q.dim(1), 1}, widened(q.dtype()));
  *rng_state = MetaTensor({2}, DType::int64);
}

void infer_meta::FusedDotProductAttentionGradInferMeta(In q, In k, In v, In bias, In rng_state,
                                                       Out q_grad, Out k_grad, Out v_grad,
                                                       Out bias_grad) {
  expect_dtype("rng_state", rng_state, DType::int64);
  *q_grad = q;
  *k_grad = k;
  *v_grad = v;
  *bias_grad = bias;
}

namespace kernels {
namespace {

// Turns the gradient of a tile's weights into that of its scores. A row's mean is also the dot
// product of `out` and its gradient, but `out` may have been rounded to 16 bits.
template <typename T>
void through_softmax(const QueryTile& t, const T* weights, const T* shares, T* grads) {
  vectorized([=] {
    for (int64_t row = 0; row < t.rows; ++row) {
      const T* w = weights + row * t.columns;
      T* g = grads + row * t.columns;
      const T mean = shares[row] * sum_of<T>(t.columns, [=](int64_t i) { return w[i] * g[i]; });
      OPWRIGHT_INDEPENDENT
      for (int64_t i = 0; i < t.columns; ++i) g[i] = w[i] * (g[i] - mean);
    }
  });
}

// The sum over the queries, in one head of the gradient of k or v. That may be null.
template <typename T>
RunningSum<T> sum_over_queries(const Tensor* gradient, int64_t key_head) {
  if (!gradient) return {nullptr, 0};
  const int64_t heads = gradient->dim(2);
  const auto rows = HeadRows<T>::of(*gradient, key_head / heads, 0, key_head % heads);
  return {rows.data, gradient->dim(1), rows.size, rows.stride};
}

// target += alpha * values @ rows, where `values` is a tile, or its transpose.
template <typename T>
void accumulate(const QueryTile& t, T alpha, const T* values, bool transposed, HeadRows<T> rows,
                HeadRows<T> target) {
  gemm<T>(transposed ? t.columns : t.rows, rows.size, transposed ? t.rows : t.columns, alpha,
          {values, t.columns, transposed}, rows.matrix(), 1, target.data, target.stride);
}

}  // namespace

template <typename T>
void fused_dot_product_attention(const Context& ctx, const Tensor& q, const Tensor& k,
                                 const Tensor& v, const Tensor& bias, const Tensor& cu_seqlen_q,
                                 const Tensor& cu_seqlen_kv, double scale, double p,
                                 bool is_training, const std::string& mask_type,
                                 const std::string& bias_type, Tensor* out, Tensor* softmax_out,
                                 Tensor* rng_state) {
  // The gradient is not given is_training, so the state has to tell it.
  int64_t* state = rng_state->data<int64_t>();
  state[1] = is_training && p > 0;
  state[0] = state[1] ? dropout_seed({}, 0, false) : 0;
  if (softmax_out->numel() == 0) return;
  const Attention<T> attention(ctx, q, k, bias, cu_seqlen_q, cu_seqlen_kv, scale, p, state,
                               mask_type, bias_type);
  ctx.fill(0, out);
  ctx.fill(-HUGE_VAL, softmax_out);
  const Shape tile_shape{attention.tile_rows, attention.keys};
  const int64_t tiles = (attention.queries + attention.tile_rows - 1) / attention.tile_rows;
  const int64_t grain = grain_for(4 * numel_of(tile_shape));
  parallel_for(q.dim(0) * attention.heads * tiles, grain, [&](int64_t begin, int64_t end) {
    Tensor weights = ctx.empty(tile_shape, dtype_of<T>);
    Tensor kept = ctx.empty(tile_shape, DType::uint8);
    for (int64_t task = begin; task < end; ++task) {
      const int64_t head = task / tiles;
      const QueryTile t = attention.tile(head / attention.heads, head % attention.heads,
                                         task % tiles * attention.tile_rows);
      if (t.rows == 0 || t.columns == 0) continue;
      T* w = weights.data<T>();
      T shares[kMostTileRows];
      attention.weights(t, nullptr, softmax_out->data<T>() + attention.first_row(t), w, shares);
      if (attention.drops) {
        attention.draw_mask(t, kept.data<uint8_t>());
        attention.drop(t, kept.data<uint8_t>(), w);
      }
      const HeadRows<T> result = attention.query_rows(*out, t);
      accumulate<T>(t, 1, w, false, attention.key_rows(v, t), result);
      result.scale(t.rows, shares, result);
    }
  });
}
OPWRIGHT_INSTANTIATE(fused_dot_product_attention);

template <typename T>
void fused_dot_product_attention_grad(const Context& ctx, const Tensor& q, const Tensor& k,
                                      const Tensor& v, const Tensor& bias,
                                      const Tensor& cu_seqlen_q, const Tensor& cu_seqlen_kv,
                                      const Tensor& /*out*/, const Tensor& softmax_out,
                                      const Tensor& rng_state, const Tensor& out_grad, double scale,
                                      double p, const std::string& mask_type,
                                      const std::string& bias_type, Tensor* q_grad, Tensor* k_grad,
                                      Tensor* v_grad, Tensor* bias_grad) {
  for (Tensor* total : {q_grad, k_grad, v_grad, bias_grad}) {
    if (total) ctx.fill(0, total);
  }
  if (out_grad.numel() == 0 || v.numel() == 0) return;
  const Attention<T> attention(ctx, q, k, bias, cu_seqlen_q, cu_seqlen_kv, scale, p,
                               rng_state.data<int64_t>(), mask_type, bias_type);
  // Threads would race to add into a bias that broadcasts, so it is summed afterwards.
  const Shape scores{q.dim(0), attention.heads, attention.queries, attention.keys};
  const bool sums_bias = bias_grad && bias.numel() != numel_of(scores);
  Tensor bias_terms = sums_bias   ? ctx.zeros(scores, dtype_of<T>)
                      : bias_grad ? *bias_grad
                                  : Tensor();

  const auto run_tile = [&](const QueryTile& t, T* weights, T* grads, uint8_t* kept,
                            HeadRows<T> g) {
    T shares[kMostTileRows];
    attention.weights(t, softmax_out.data<T>() + attention.first_row(t), nullptr, weights, shares);
    // Every product has a weight and an incoming gradient in it, and there are fewer of the latter.
    attention.query_rows(out_grad, t).scale(t.rows, shares, g);
    if (attention.drops) attention.draw_mask(t, kept);
    if (q_grad || k_grad || bias_grad) {
      gemm<T>(t.rows, t.columns, g.size, 1, g.matrix(), attention.key_rows(v, t).matrix(true), 0,
              grads, t.columns);
      if (attention.drops) attention.drop(t, kept, grads);
      through_softmax(t, weights, shares, grads);
    }
    if (q_grad) {
      accumulate(t, attention.scale, grads, false, attention.key_rows(k, t),
                 attention.query_rows(*q_grad, t));
    }
    if (k_grad) {
      accumulate(t, attention.scale, grads, true, attention.query_rows(q, t),
                 attention.key_rows(*k_grad, t));
    }
    for (int64_t row = 0; bias_grad && row < t.rows; ++row) {
      std::transform(grads + row * t.columns, grads + (row + 1) * t.columns,
                     bias_terms.data<T>() + (attention.first_row(t) + row) * attention.keys,
                     [factor = attention.bias_scale](T grad) { return factor * grad; });
    }
    if (v_grad) {
      if (attention.drops) attention.drop(t, kept, weights);
      accumulate<T>(t, 1, weights, true, g, attention.key_rows(*v_grad, t));
    }
  };
  // The heads that share keys add into the same gradients, so one thread takes them all.
  const Shape tile_shape{attention.tile_rows, attention.keys};
  const int64_t grain = grain_for(8 * numel_of(tile_shape));
  parallel_for(k.dim(0) * k.dim(2), grain, [&](int64_t begin, int64_t end) {
    Tensor weights = ctx.empty(tile_shape, dtype_of<T>);
    Tensor grads = ctx.empty(tile_shape, dtype_of<T>);
    Tensor incoming = ctx.empty({1, attention.tile_rows, 1, v.dim(3)}, dtype_of<T>);
    Tensor kept = ctx.empty(tile_shape, DType::uint8);
    for (int64_t shared = begin; shared < end; ++shared) {
      RunningSum<T> sums[] = {sum_over_queries<T>(k_grad, shared),
                              sum_over_queries<T>(v_grad, shared)};
      for (int64_t head = shared * attention.group; head < (shared + 1) * attention.group; ++head) {
        for (int64_t first = 0; first < attention.queries; first += attention.tile_rows) {
          const QueryTile t = attention.tile(head / attention.heads, head % attention.heads, first);
          if (t.rows == 0 || t.columns == 0) break;
          run_tile(t, weights.data<T>(), grads.data<T>(), kept.data<uint8_t>(),
                   HeadRows<T>::of(incoming, 0, 0, 0));
          for (RunningSum<T>& sum : sums) sum.count_term();
        }
      }
      for (RunningSum<T>& sum : sums) sum.finish();
    }
  });
  if (sums_bias) ctx.sum_to(bias_terms, bias_grad);
}
OPWRIGHT_INSTANTIATE(fused_dot_product_attention_grad);

}  // namespace kernels
}  // namespace opwright
