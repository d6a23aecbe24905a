// One head's attention weights, a tile of queries at a time, for attention and its gradient alike.
#pragma once

#include <cmath>

#include "ops/common/dropout_mask.h"
#include "ops/common/softmax_rows.h"
#include "opwright/gemm.h"

namespace opwright::support {

struct AttentionMask {
  explicit AttentionMask(const std::string& name)
      : causal(name == "causal" || name == "padding_causal"),
        padded(name == "padding" || name == "padding_causal") {
    if (causal || padded || name == "none") return;
    throw ValueError("mask_type_str must be 'none', 'causal', 'padding' or 'padding_causal', but ",
                     "is '", name, "'");
  }

  bool causal;
  bool padded;
};

inline constexpr int64_t kMostTileRows = 256;

// BLAS rearranges the keys for each tile, which favours tall ones. Shorter ones fit the cache, and
// skip more of what a causal mask hides.
inline int64_t rows_per_tile(int64_t keys, AttentionMask mask) {
  const int64_t most = mask.causal ? kMostTileRows / 2 : kMostTileRows;
  return std::clamp<int64_t>(512 * kMostTileRows / std::max<int64_t>(keys, 1), 64, most);
}

// Each sequence's length without its padding.
inline std::vector<int64_t> lengths_of(const Context& ctx, const char* argument,
                                       const Tensor& cumulative, const Tensor& sequences,
                                       bool padded) {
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
inline Tensor broadcast_bias(const Context& ctx, const Tensor& bias, const Shape& scores) {
  Shape shape = bias.shape();
  while (shape.size() < 4) shape.insert(shape.begin(), 1);
  Tensor rows = ctx.reshape(bias, shape);
  if (shape[3] != scores[3]) {
    shape[3] = scores[3];
    rows = copy_of(ctx, bias, shape);
  }
  IntArray strides = contiguous_strides(shape);
  for (int axis = 0; axis < 3; ++axis) strides[axis] *= shape[axis] != 1;
  return rows.as_strided(scores, strides);
}

// Some queries of one head, and the keys that any of them sees.
struct QueryTile {
  int64_t sequence, head, first, rows, columns;
};

// One head's rows in a tensor of shape [batch, sequence, heads, size].
template <typename T>
struct HeadRows {
  static HeadRows of(const Tensor& tensor, int64_t sequence, int64_t first, int64_t head) {
    const int64_t size = tensor.dim(3);
    const int64_t stride = tensor.dim(2) * size;
    T* data = const_cast<T*>(tensor.data<T>());
    return {size, stride, data + (sequence * tensor.dim(1) + first) * stride + head * size};
  }

  // Each row times its factor. `target` may be these rows.
  void scale(int64_t rows, const T* factors, HeadRows target) const {
    vectorized([=, *this] {
      for (int64_t row = 0; row < rows; ++row) {
        const T factor = factors[row];
        const T* from = data + row * stride;
        T* to = target.data + row * target.stride;
        OPWRIGHT_INDEPENDENT
        for (int64_t i = 0; i < size; ++i) to[i] = from[i] * factor;
      }
    });
  }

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
        tile_rows(std::min(queries, rows_per_tile(keys, AttentionMask(mask_type)))),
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
  QueryTile tile(int64_t sequence, int64_t head, int64_t first) const {
    const int64_t rows = std::clamp<int64_t>(query_lengths_[sequence] - first, 0, tile_rows);
    const int64_t length = key_lengths_[sequence];
    return {sequence, head, first, rows, mask_.causal ? std::min(length, first + rows) : length};
  }

  // Where the tile starts, among the rows of a tensor of shape [batch, heads, queries, ...].
  int64_t first_row(const QueryTile& t) const {
    return (t.sequence * heads + t.head) * queries + t.first;
  }
  HeadRows<T> query_rows(const Tensor& x, const QueryTile& t) const {
    return HeadRows<T>::of(x, t.sequence, t.first, t.head);
  }
  HeadRows<T> key_rows(const Tensor& x, const QueryTile& t) const {
    return HeadRows<T>::of(x, t.sequence, 0, t.head / group);
  }

  // The tile's softmax is `out` times a share for each row. Each row's logsumexp is written or
  // given. A given one is only a shift, as after a huge bias it is too coarse to normalise with.
  void weights(const QueryTile& t, const T* known_logsumexp, T* logsumexp, T* out,
               T* shares) const {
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
        const double sum =
            sum_of<T>(width, [=](int64_t i) { return s[i] = math::exp(s[i] - shift); });
        // A query that sees no key has no weights.
        shares[row] = sum == 0 ? 0 : 1 / sum;
        std::fill(s + width, s + t.columns, T{0});
        if (logsumexp) logsumexp[row] = shift + std::log(sum);
      }
    });
  }

  // The mask has a row of `keys` elements for each query, however few the tile sees.
  void draw_mask(const QueryTile& t, uint8_t* kept) const {
    dropout_.draw(first_row(t) * keys, t.rows * keys, kept);
  }

  void drop(const QueryTile& t, const uint8_t* kept, T* values) const {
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

}  // namespace opwright::support
