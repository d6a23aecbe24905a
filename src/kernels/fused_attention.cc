// Attention goes through one head's queries a tile at a time, so that the scores stay in the cache
// and are never stored. The gradient computes them again.
#include <cmath>

#include "opwright/gemm.h"
#include "opwright/op/fused_dot_product_attention.h"
#include "support/dropout.h"
#include "support/dropout_mask.h"
#include "support/fused.h"
#include "support/softmax_rows.h"

namespace opwright::kernels {
namespace {

using namespace support;

// Each sequence's length without its padding.
std::vector<int64_t> lengths_of(const Context& ctx, const char* argument, const Tensor& cumulative,
                                const Tensor& sequences, bool padded) {
  const int64_t room = sequences.dim(1);
  std::vector<int64_t> lengths(sequences.dim(0), room);
  if (!cumulative) return lengths;
  const Tensor totals = ctx.contiguous(cumulative, DType::int64);
  const int64_t* at = totals.data<int64_t>();
  if (at[0] != 0) throw ValueError(argument, " must start at 0, but starts at ", at[0]);
  for (size_t i = 0; i < lengths.size(); ++i) {
    if (at[i + 1] < at[i] || at[i + 1] - at[i] > room) {
      throw ValueError(argument, " must rise in steps of 0 to ", room, ", but goes from ", at[i],
                       " to ", at[i + 1]);
    }
    lengths[i] = at[i + 1] - at[i];
    if (!padded && lengths[i] != room) {
      throw ValueError(argument, " gives a length of ", lengths[i], " out of ", room,
                       ", so mask_type_str must be 'padding' or 'padding_causal'");
    }
  }
  return lengths;
}

// A view of shape [batch, heads, queries, keys], with contiguous rows.
Tensor broadcast_bias(const Context& ctx, const Tensor& bias, const Shape& scores) {
  Shape shape = bias.shape();
  while (shape.size() < 4) shape.insert(shape.begin(), 1);
  Tensor rows = ctx.reshape(bias, shape);
  if (shape[3] != scores[3]) {
    shape[3] = scores[3];
    rows = ctx.empty(shape, bias.dtype());
    ctx.copy(bias, &rows);
  }
  IntArray strides = contiguous_strides(shape);
  for (int axis = 0; axis < 3; ++axis) strides[axis] *= shape[axis] != 1;
  return rows.as_strided(scores, strides);
}

// Some queries of one head, and the keys that any of them sees.
struct Tile {
  int64_t sequence, head, first, rows, columns;
};

// One head's rows in a tensor of shape [batch, sequence, heads, size].
template <typename T>
struct HeadRows {
  HeadRows(const Tensor& tensor, int64_t sequence, int64_t first, int64_t head)
      : size(tensor.dim(3)),
        stride(tensor.dim(2) * size),
        data(const_cast<T*>(tensor.data<T>()) + (sequence * tensor.dim(1) + first) * stride +
             head * size) {}

  Matrix<T> matrix(bool transposed = false) const { return {data, stride, transposed}; }

  int64_t size, stride;
  T* data;
};

template <typename T>
class Attention {
 public:
  Attention(const Context& ctx, const Tensor& q, const Tensor& k, const Tensor& bias,
            const Tensor& cu_seqlen_q, const Tensor& cu_seqlen_kv, double scale, double p,
            const int64_t* rng_state, const std::string& mask_type, const std::string& bias_type)
      : heads(q.dim(2)),
        group(heads / k.dim(2)),
        queries(q.dim(1)),
        keys(k.dim(1)),
        tile_rows(std::min(queries, std::clamp<int64_t>(65536 / (keys + 1), 32, 128))),
        scale(scale),
        bias_scale(bias_type == "pre_scale_bias" ? scale : 1),
        drops(p > 0 && rng_state[1] != 0),
        q_(q),
        k_(k),
        mask_(mask_type),
        query_lengths_(lengths_of(ctx, "cu_seqlen_q", cu_seqlen_q, q, mask_.padded)),
        key_lengths_(lengths_of(ctx, "cu_seqlen_kv", cu_seqlen_kv, k, mask_.padded)),
        dropout_(rng_state[0], p),
        dropout_factor_(dropout_factor(p, false, "upscale_in_train")) {
    if (bias) bias_ = broadcast_bias(ctx, bias, {q.dim(0), heads, queries, keys});
  }

  // It has no rows or no columns if it is all padding.
  Tile tile(int64_t sequence, int64_t head, int64_t first) const {
    const int64_t rows = std::clamp<int64_t>(query_lengths_[sequence] - first, 0, tile_rows);
    const int64_t length = key_lengths_[sequence];
    return {sequence, head, first, rows, mask_.causal ? std::min(length, first + rows) : length};
  }

  // Where the tile starts, among the rows of a tensor of shape [batch, heads, queries, ...].
  int64_t first_row(const Tile& t) const {
    return (t.sequence * heads + t.head) * queries + t.first;
  }
  HeadRows<T> query_rows(const Tensor& x, const Tile& t) const {
    return {x, t.sequence, t.first, t.head};
  }
  HeadRows<T> key_rows(const Tensor& x, const Tile& t) const {
    return {x, t.sequence, 0, t.head / group};
  }

  // Writes the softmax of the tile's scores, and either writes or is given each row's logsumexp.
  // A given one is only a shift: after a huge bias it is too coarse to normalise with.
  void weights(const Tile& t, const T* known_logsumexp, T* logsumexp, T* out) const {
    gemm<T>(t.rows, t.columns, q_.dim(3), scale, query_rows(q_, t).matrix(),
            key_rows(k_, t).matrix(true), 0, out, t.columns);
    const IntArray& strides = bias_.strides();
    const T* bias =
        bias_ ? bias_.data<T>() + t.sequence * strides[0] + t.head * strides[1] : nullptr;
    const int64_t bias_stride = bias_ ? strides[2] : 0;
    vectorized([=, causal = mask_.causal, factor = bias_scale] {
      for (int64_t row = 0; row < t.rows; ++row) {
        T* s = out + row * t.columns;
        const int64_t seen = causal ? std::min(t.columns, t.first + row + 1) : t.columns;
        if (bias) {
          const T* b = bias + (t.first + row) * bias_stride;
          OPWRIGHT_INDEPENDENT
          for (int64_t i = 0; i < seen; ++i) s[i] += factor * b[i];
        }
        std::fill(s + seen, s + t.columns, -INFINITY);
        // Whole vectors are faster than a scalar tail.
        const int64_t width = std::min(t.columns, (seen + 15) / 16 * 16);
        const T top = known_logsumexp ? known_logsumexp[row] : largest_of(s, width);
        const T shift = top == -INFINITY ? 0 : top;
        for (int64_t i = 0; i < width; ++i) s[i] = math::exp(s[i] - shift);
        const double sum = sum_of<T>(width, [=](int64_t i) { return s[i]; });
        // A query that sees no key has no weights.
        const T share = sum == 0 ? 0 : 1 / sum;
        for (int64_t i = 0; i < width; ++i) s[i] *= share;
        std::fill(s + width, s + t.columns, T{0});
        if (logsumexp) logsumexp[row] = shift + std::log(sum);
      }
    });
  }

  // The mask has a row of `keys` elements for each query, however few the tile sees.
  void draw_mask(const Tile& t, uint8_t* kept) const {
    dropout_.draw(first_row(t) * keys, t.rows * keys, kept);
  }

  void drop(const Tile& t, const uint8_t* kept, T* values) const {
    vectorized([=, stride = keys, factor = dropout_factor_] {
      for (int64_t row = 0; row < t.rows; ++row) {
        T* v = values + row * t.columns;
        const uint8_t* mask = kept + row * stride;
        OPWRIGHT_INDEPENDENT
        for (int64_t i = 0; i < t.columns; ++i) v[i] = kept_or_zero(mask[i], v[i] * factor);
      }
    });
  }

  const int64_t heads, group, queries, keys, tile_rows;
  const T scale, bias_scale;
  const bool drops;

 private:
  const Tensor q_, k_;
  const AttentionMask mask_;
  const std::vector<int64_t> query_lengths_, key_lengths_;
  const DropoutMask dropout_;
  const T dropout_factor_;
  Tensor bias_;
};

// Turns the gradient of a tile's weights into that of its scores.
template <typename T>
void through_softmax(const Tile& t, const T* weights, HeadRows<T> out, HeadRows<T> out_grad,
                     T* grads) {
  vectorized([=] {
    for (int64_t row = 0; row < t.rows; ++row) {
      const T* o = out.data + row * out.stride;
      const T* g = out_grad.data + row * out.stride;
      // This equals the weighted mean of the row's gradients, and is a shorter sum.
      const T mean = sum_of<T>(out.size, [=](int64_t i) { return o[i] * g[i]; });
      OPWRIGHT_INDEPENDENT
      for (int64_t i = row * t.columns; i < (row + 1) * t.columns; ++i) {
        grads[i] = weights[i] * (grads[i] - mean);
      }
    }
  });
}

// target += alpha * values @ rows, where `values` is a tile, or its transpose.
template <typename T>
void accumulate(const Tile& t, T alpha, const T* values, bool transposed, HeadRows<T> rows,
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
      const Tile t = attention.tile(head / attention.heads, head % attention.heads,
                                    task % tiles * attention.tile_rows);
      if (t.rows == 0 || t.columns == 0) continue;
      T* w = weights.data<T>();
      attention.weights(t, nullptr, softmax_out->data<T>() + attention.first_row(t), w);
      if (attention.drops) {
        attention.draw_mask(t, kept.data<uint8_t>());
        attention.drop(t, kept.data<uint8_t>(), w);
      }
      accumulate<T>(t, 1, w, false, attention.key_rows(v, t), attention.query_rows(*out, t));
    }
  });
}
OPWRIGHT_INSTANTIATE(fused_dot_product_attention);

template <typename T>
void fused_dot_product_attention_grad(const Context& ctx, const Tensor& q, const Tensor& k,
                                      const Tensor& v, const Tensor& bias,
                                      const Tensor& cu_seqlen_q, const Tensor& cu_seqlen_kv,
                                      const Tensor& out, const Tensor& softmax_out,
                                      const Tensor& rng_state, const Tensor& out_grad, double scale,
                                      double p, const std::string& mask_type,
                                      const std::string& bias_type, Tensor* q_grad, Tensor* k_grad,
                                      Tensor* v_grad, Tensor* bias_grad) {
  for (Tensor* total : {q_grad, k_grad, v_grad, bias_grad}) {
    if (total) ctx.fill(0, total);
  }
  if (out.numel() == 0 || v.numel() == 0) return;
  const Attention<T> attention(ctx, q, k, bias, cu_seqlen_q, cu_seqlen_kv, scale, p,
                               rng_state.data<int64_t>(), mask_type, bias_type);
  // Threads would race to add into a bias that broadcasts, so it is summed afterwards.
  const Shape scores{q.dim(0), attention.heads, attention.queries, attention.keys};
  const bool sums_bias = bias_grad && bias.numel() != numel_of(scores);
  Tensor bias_terms = sums_bias   ? ctx.zeros(scores, dtype_of<T>)
                      : bias_grad ? *bias_grad
                                  : Tensor();

  const auto run_tile = [&](const Tile& t, T* weights, T* grads, uint8_t* kept) {
    const HeadRows<T> g = attention.query_rows(out_grad, t);
    attention.weights(t, softmax_out.data<T>() + attention.first_row(t), nullptr, weights);
    if (attention.drops) attention.draw_mask(t, kept);
    if (q_grad || k_grad || bias_grad) {
      gemm<T>(t.rows, t.columns, g.size, 1, g.matrix(), attention.key_rows(v, t).matrix(true), 0,
              grads, t.columns);
      if (attention.drops) attention.drop(t, kept, grads);
      through_softmax(t, weights, attention.query_rows(out, t), g, grads);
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
    Tensor kept = ctx.empty(tile_shape, DType::uint8);
    for (int64_t head = begin * attention.group; head < end * attention.group; ++head) {
      for (int64_t first = 0; first < attention.queries; first += attention.tile_rows) {
        const Tile t = attention.tile(head / attention.heads, head % attention.heads, first);
        if (t.rows == 0 || t.columns == 0) break;
        run_tile(t, weights.data<T>(), grads.data<T>(), kept.data<uint8_t>());
      }
    }
  });
  if (sums_bias) ctx.sum_to(bias_terms, bias_grad);
}
OPWRIGHT_INSTANTIATE(fused_dot_product_attention_grad);

}  // namespace opwright::kernels
