#include "ops/common/op.h"

namespace opwright {
namespace {

using Names = const char* const (&)[3];

void check_rotary(Names names, In q, In k, In v, In sin, In cos, In position_ids, bool time_major,
                  double base) {
  expect_rank(names[0], q, 4);
  const int64_t batch = q.dim(time_major ? 1 : 0);
  const int64_t length = q.dim(time_major ? 0 : 1);
  const int64_t size = q.dim(3);
  if (size % 2) throw ValueError(names[0], " must have an even head size, but has ", size);
  for (const auto& [name, other] : {std::pair{names[1], &k}, std::pair{names[2], &v}}) {
    if (!*other) continue;
    expect_rank(name, *other, 4);
    expect_shape(name, *other, {q.dim(0), q.dim(1), other->dim(2), size});
  }
  if (position_ids) {
    expect_indices("position_ids", position_ids);
    expect_shape("position_ids", position_ids, {batch, length});
  }
  expect_both_or_neither("sin", sin, "cos", cos);
  if (!sin) {
    if (base > 0 && std::isfinite(base)) return;
    throw ValueError("rotary_emb_base must be positive and finite, but is ", base);
  }
  expect_floating("sin", sin);
  const bool fits =
      sin.rank() == 2 ||
      (sin.rank() == 4 && (sin.dim(0) == 1 || sin.dim(0) == batch) && sin.dim(2) == 1);
  if (!fits || sin.dim(-1) != size) {
    throw ValueError("sin must have shape [positions, ", size, "] or [1 or ", batch,
                     ", positions, 1, ", size, "], but has ", sin.shape());
  }
  expect_floats("cos", cos, sin.shape());
  if (!position_ids && sin.dim(sin.rank() == 4) < length) {
    throw ValueError("sin must cover ", length, " positions, but has shape ", sin.shape());
  }
}

}  // namespace

void infer_meta::FusedRopeInferMeta(In q, In k, In v, In sin, In cos, In position_ids,
                                    bool time_major, double base, Out out_q, Out out_k, Out out_v) {
  check_rotary({"q", "k", "v"}, q, k, v, sin, cos, position_ids, time_major, base);
  *out_q = q;
  if (k) *out_k = MetaTensor(k.shape(), q.dtype());
  if (v) *out_v = MetaTensor(v.shape(), q.dtype());
}

void infer_meta::FusedRopeGradInferMeta(In sin, In cos, In position_ids, In out_q_grad,
                                        In out_k_grad, In out_v_grad, bool time_major, double base,
                                        Out q_grad, Out k_grad, Out v_grad) {
  check_rotary({"out_q_grad", "out_k_grad", "out_v_grad"}, out_q_grad, out_k_grad, out_v_grad, sin,
               cos, position_ids, time_major, base);
  *q_grad = out_q_grad;
  *k_grad = out_k_grad;
  *v_grad = out_v_grad;
}

namespace kernels {
namespace {

// The tables of sines and cosines, and the row of them that belongs to each token.
template <typename T>
class Rotation {
 public:
  Rotation(const Context& ctx, const Tensor& q, const Tensor& sin, const Tensor& cos,
           const Tensor& position_ids, bool adjacent, bool time_major, double base)
      : batch_(q.dim(time_major ? 1 : 0)),
        length_(q.dim(time_major ? 0 : 1)),
        size_(q.dim(3)),
        adjacent_(adjacent),
        time_major_(time_major),
        sin_(sin),
        cos_(cos) {
    if (position_ids) ids_ = ctx.contiguous(position_ids, DType::int64);
    if (!sin) {
      compute_tables(ctx, base);
      return;
    }
    const int64_t positions = sin.dim(sin.rank() == 4);
    if (sin.rank() == 4 && sin.dim(0) > 1) rows_per_sequence_ = positions;
    for (int64_t i = 0; ids_ && i < ids_.numel(); ++i) {
      const int64_t id = ids_.data<int64_t>()[i];
      if (id >= 0 && id < positions) continue;
      throw IndexError("position_ids must be in [0, ", positions, "), but has ", id);
    }
  }

  // `transposes` gives the gradient, which is the inverse only if the tables hold true rotations.
  void apply(const Tensor& x, bool transposes, Tensor* out) const {
    if (!out || !x || x.numel() == 0) return;
    const int64_t heads = x.dim(2);
    const int64_t size = size_;
    const bool adjacent = adjacent_;
    parallel_for(batch_ * length_, grain_for(heads * size), [&](int64_t begin, int64_t end) {
      for (int64_t token = begin; token < end; ++token) {
        const T* s = sin_.data<T>() + row_of(token) * size;
        const T* c = cos_.data<T>() + row_of(token) * size;
        const T* from = x.data<T>() + token * heads * size;
        T* to = out->data<T>() + token * heads * size;
        vectorized([=] {
          for (int64_t at = 0; at < heads * size; at += size) {
            if (adjacent && transposes) turn<true, true>(from + at, s, c, size / 2, to + at);
            if (adjacent && !transposes) turn<true, false>(from + at, s, c, size / 2, to + at);
            if (!adjacent && transposes) turn<false, true>(from + at, s, c, size / 2, to + at);
            if (!adjacent && !transposes) turn<false, false>(from + at, s, c, size / 2, to + at);
          }
        });
      }
    });
  }

 private:
  template <bool kAdjacent, bool kTransposes>
  [[gnu::always_inline]] static void turn(const T* x, const T* sin, const T* cos, int64_t pairs,
                                          T* out) {
    OPWRIGHT_INDEPENDENT
    for (int64_t i = 0; i < pairs; ++i) {
      const int64_t a = kAdjacent ? 2 * i : i;
      const int64_t b = kAdjacent ? a + 1 : a + pairs;
      const T first = x[a] * cos[a] + x[b] * (kTransposes ? sin[b] : -sin[a]);
      const T second = x[b] * cos[b] + x[a] * (kTransposes ? -sin[a] : sin[b]);
      out[a] = first;
      out[b] = second;
    }
  }

  int64_t row_of(int64_t token) const {
    const int64_t sequence = time_major_ ? token % batch_ : token / length_;
    const int64_t step = time_major_ ? token / batch_ : token % length_;
    return sequence * rows_per_sequence_ +
           (ids_ ? ids_.data<int64_t>()[sequence * length_ + step] : step);
  }

  // Angles are doubles, as a float is too coarse for a late position. The ids are used up here.
  void compute_tables(const Context& ctx, double base) {
    const Tensor ids = std::exchange(ids_, {});
    if (ids) rows_per_sequence_ = length_;
    const int64_t rows = ids ? ids.numel() : length_;
    const int64_t pairs = size_ / 2;
    std::vector<double> frequencies(pairs);
    for (int64_t i = 0; i < pairs; ++i) frequencies[i] = std::pow(base, -2.0 * i / size_);
    sin_ = ctx.empty({rows, size_}, dtype_of<T>);
    cos_ = ctx.empty({rows, size_}, dtype_of<T>);
    parallel_for(rows, grain_for(16 * size_), [&](int64_t begin, int64_t end) {
      for (int64_t row = begin; row < end; ++row) {
        const double position = ids ? ids.data<int64_t>()[row] : row;
        T* s = sin_.data<T>() + row * size_;
        T* c = cos_.data<T>() + row * size_;
        for (int64_t i = 0; i < pairs; ++i) {
          const int64_t a = adjacent_ ? 2 * i : i;
          const int64_t b = adjacent_ ? a + 1 : a + pairs;
          const double angle = position * frequencies[i];
          s[a] = s[b] = std::sin(angle);
          c[a] = c[b] = std::cos(angle);
        }
      }
    });
  }

  int64_t batch_, length_, size_;
  bool adjacent_, time_major_;
  Tensor sin_, cos_, ids_;
  // Zero if all sequences share the tables.
  int64_t rows_per_sequence_ = 0;
};

bool all_empty(const Tensor& q, const Tensor& k, const Tensor& v) {
  return q.numel() == 0 && (!k || k.numel() == 0) && (!v || v.numel() == 0);
}

}  // namespace

template <typename T>
void fused_rotary_position_embedding(const Context& ctx, const Tensor& q, const Tensor& k,
                                     const Tensor& v, const Tensor& sin, const Tensor& cos,
                                     const Tensor& position_ids, bool adjacent, bool time_major,
                                     double base, Tensor* out_q, Tensor* out_k, Tensor* out_v) {
  if (all_empty(q, k, v)) return;
  const Rotation<T> rotation(ctx, q, sin, cos, position_ids, adjacent, time_major, base);
  rotation.apply(q, false, out_q);
  rotation.apply(k, false, out_k);
  rotation.apply(v, false, out_v);
}
OPWRIGHT_INSTANTIATE(fused_rotary_position_embedding);

template <typename T>
void fused_rotary_position_embedding_grad(const Context& ctx, const Tensor& sin, const Tensor& cos,
                                          const Tensor& position_ids, const Tensor& out_q_grad,
                                          const Tensor& out_k_grad, const Tensor& out_v_grad,
                                          bool adjacent, bool time_major, double base,
                                          Tensor* q_grad, Tensor* k_grad, Tensor* v_grad) {
  if (all_empty(out_q_grad, out_k_grad, out_v_grad)) return;
  const Rotation<T> rotation(ctx, out_q_grad, sin, cos, position_ids, adjacent, time_major, base);
  rotation.apply(out_q_grad, true, q_grad);
  rotation.apply(out_k_grad, true, k_grad);
  rotation.apply(out_v_grad, true, v_grad);
}
OPWRIGHT_INSTANTIATE(fused_rotary_position_embedding_grad);

}  // namespace kernels
}  // namespace opwright
