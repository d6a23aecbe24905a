// An alignment is a path that starts in state 0, and at each step moves on by 0, 1 or 2 states. Its
// probability is the product of its moves' weights. Move k into state s comes from state s - k.
#include "ops/common/op.h"
#include "ops/common/softmax_rows.h"
#include "opwright/dygraph_grad_functions.h"

namespace opwright {
namespace {

template <typename T>
class Paths {
 public:
  // Rows are whole vectors, with room to read two states past the last.
  Paths(int64_t steps, int64_t states)
      : steps_(steps),
        states_(states),
        width_((states + 17) / 16 * 16),
        moves_(numel_of({steps, 3, width_}), -INFINITY) {}

  // For each state, the logarithm of this move's weight. After weigh(), its probability.
  T* moves(int64_t step, int64_t by) { return moves_.data() + (step * 3 + by) * width_; }

  // The logarithm of the weight of all the paths that end in the last state.
  double weigh() {
    // Logarithms grow with the steps, so they are doubles. Only their differences are rounded to T.
    std::vector<double> reach(width_ + 2, -INFINITY), next = reach;
    reach[2] = 0;
    for (int64_t step = 0; step < steps_; ++step, reach.swap(next)) {
      advance(reach.data() + 2, moves(step, 0), width_, next.data() + 2);
    }
    std::vector<T> shares(width_);
    shares[states_ - 1] = 1;
    for (int64_t step = steps_; step-- > 0;) go_back(shares.data(), moves(step, 0), width_);
    return reach[states_ + 1];
  }

 private:
  // Products of smaller probabilities would be subnormal, which is slow.
  static constexpr T kLeast = std::is_same_v<T, float> ? 1e-18 : 1e-150;
  [[gnu::always_inline]] static T flushed(T p) { return p < kLeast ? 0 : p; }

  // Leaves in `w` each move's share of the paths that arrive at its state.
  static void advance(const double* from, T* w, int64_t n, double* to) {
    vectorized([=] {
      OPWRIGHT_INDEPENDENT
      for (int64_t s = 0; s < n; ++s) {
        const double a = from[s] + w[s], b = from[s - 1] + w[n + s], c = from[s - 2] + w[2 * n + s];
        const double higher = a > b ? a : b, highest = higher > c ? higher : c;
        const double top = highest == -INFINITY ? 0 : highest;
        const T stay = math::exp(T(a - top)), go = math::exp(T(b - top)),
                skip = math::exp(T(c - top));
        const T sum = stay + go + skip;
        const T share = 1 / (sum == 0 ? 1 : sum);
        to[s] = top + math::log(sum);
        w[s] = flushed(stay * share);
        w[n + s] = flushed(go * share);
        w[2 * n + s] = flushed(skip * share);
      }
    });
  }

  // From the probability of each state after a step, those of its moves and of the states before.
  static void go_back(T* shares, T* w, int64_t n) {
    vectorized([=] {
      for (T* row = w; row < w + 3 * n; row += n) {
        for (int64_t s = 0; s < n; ++s) row[s] = flushed(row[s] * shares[s]);
      }
      for (int64_t s = 0; s < n - 2; ++s) shares[s] = w[s] + w[n + s + 1] + w[2 * n + s + 2];
    });
  }

  int64_t steps_, states_, width_;
  std::vector<T> moves_;
};

// A batch's labels and lengths, checked. An absent length is the most that there is room for.
struct Transcripts {
  Transcripts(const Context& ctx, const Tensor& label, int64_t classes, int blank,
              const char* frames_name, const Tensor& frame_counts, int64_t most_frames,
              const char* lengths_name, const Tensor& label_counts)
      : labels(ctx.contiguous(label, DType::int64)) {
    const auto check = [](const char* name, int64_t value, int64_t end) {
      if (value >= 0 && value < end) return value;
      throw IndexError(name, " must be in [0, ", end, "), but holds ", value);
    };
    const auto read = [&](const char* name, const Tensor& given, int64_t b, int64_t most) {
      if (!given) return most;
      const bool is_wide = given.dtype() == DType::int64;
      return check(name, is_wide ? given.data<int64_t>()[b] : given.data<int32_t>()[b], most + 1);
    };
    check("blank", blank, classes);
    for (int64_t b = 0; b < label.dim(0); ++b) {
      frames.push_back(read(frames_name, frame_counts, b, most_frames));
      lengths.push_back(read(lengths_name, label_counts, b, label.dim(1)));
      for (int64_t i = 0; i < lengths[b]; ++i) {
        if (check("label", of(b)[i], classes) != blank) continue;
        throw ValueError("label must not hold the blank, which is ", blank);
      }
    }
  }

  const int64_t* of(int64_t b) const { return labels.data<int64_t>() + b * labels.dim(1); }

  Tensor labels;
  std::vector<int64_t> frames, lengths;
};

}  // namespace

namespace kernels {

// A step is a frame. The odd states are the labels, and the even ones the blanks around them.
template <typename T>
void warpctc(const Context& ctx, const Tensor& logits, const Tensor& label,
             const Tensor& logits_length, const Tensor& labels_length, int blank, Tensor* loss,
             Tensor* warpctcgrad) {
  const int64_t frames = logits.dim(0), batch = logits.dim(1), classes = logits.dim(2);
  const Transcripts texts(ctx, label, classes, blank, "logits_length", logits_length, frames,
                          "labels_length", labels_length);
  const T* x = logits.data<T>();
  T* grad = warpctcgrad->data<T>();
  std::vector<Paired<T>> norms(frames * batch);
  softmax_rows(x, frames * batch, classes, grad, [&](int64_t row, T largest, double sum) {
    norms[row] = {largest, log_of_sum(sum, grad + row * classes, classes)};
  });
  parallel_for(batch, grain_for(32 * frames * (label.dim(1) + 1)), [&](int64_t begin, int64_t end) {
    for (int64_t b = begin; b < end; ++b) {
      const int64_t* text = texts.of(b);
      const int64_t length = texts.lengths[b];
      Paths<T> paths(texts.frames[b] + 1, 2 * length + 1);
      for (int64_t t = 0, row = b; t < texts.frames[b]; ++t, row += batch) {
        const auto score = [scores = x + row * classes, norm = norms[row]](int64_t each) {
          return (scores[each] - norm.first) - norm.second;
        };
        T *stay = paths.moves(t, 0), *skip = paths.moves(t, 2);
        std::fill_n(stay, 2 * length + 1, score(blank));
        for (int64_t i = 0; i < length; ++i) {
          stay[2 * i + 1] = score(text[i]);
          // Only a blank can part two labels that are the same.
          if (i > 0 && text[i] != text[i - 1]) skip[2 * i + 1] = stay[2 * i + 1];
        }
        std::copy_n(stay, 2 * length + 1, paths.moves(t, 1));
      }
      // One more step takes a path that ends in the last label on to the last blank.
      for (const int by : {0, 1}) paths.moves(texts.frames[b], by)[2 * length] = 0;
      const double total = paths.weigh();
      loss->data<T>()[b] = 0 - total;
      for (int64_t t = 0; t < frames; ++t) {
        T* row = grad + (t * batch + b) * classes;
        if (t >= texts.frames[b] || total == -INFINITY) {
          std::fill_n(row, classes, 0);
          continue;
        }
        const T *stay = paths.moves(t, 0), *go = paths.moves(t, 1), *skip = paths.moves(t, 2);
        T blanks = stay[0];
        for (int64_t i = 0, s = 1; i < length; ++i, s += 2) {
          row[text[i]] -= stay[s] + go[s] + skip[s];
          blanks += stay[s + 1] + go[s + 1];
        }
        row[blank] -= blanks;
      }
    }
  });
}
OPWRIGHT_INSTANTIATE(warpctc);

// State u has emitted u labels. At frame t it makes step t + u: it stays for a blank, which takes
// it to the next frame, or goes on for a label.
template <typename T>
void warprnnt(const Context& ctx, const Tensor& input, const Tensor& label,
              const Tensor& input_lengths, const Tensor& label_lengths, int blank,
              double fastemit_lambda, Tensor* loss, Tensor* warprnntgrad) {
  const int64_t frames = input.dim(1), states = input.dim(2), classes = input.dim(3);
  const Transcripts texts(ctx, label, classes, blank, "input_lengths", input_lengths, frames,
                          "label_lengths", label_lengths);
  if (!(fastemit_lambda >= 0)) throw ValueError("fastemit_lambda must be at least 0");
  ctx.fill(0, warprnntgrad);
  const T* x = input.data<T>();
  T* grad = warprnntgrad->data<T>();
  parallel_for(input.dim(0), grain_for(32 * frames * states), [&](int64_t begin, int64_t end) {
    for (int64_t b = begin; b < end; ++b) {
      const int64_t* text = texts.of(b);
      const int64_t length = texts.lengths[b];
      Paths<T> paths(texts.frames[b] + length, length + 1);
      const auto for_each_move = [&](const auto& visit) {
        for (int64_t t = 0; t < texts.frames[b]; ++t) {
          for (int64_t u = 0; u <= length; ++u) {
            const int64_t row = ((b * frames + t) * states + u) * classes;
            visit(paths.moves(t + u, 0)[u], row + blank, 1);
            if (u < length) visit(paths.moves(t + u, 1)[u + 1], row + text[u], 1 + fastemit_lambda);
          }
        }
      };
      for_each_move([&](T& move, int64_t at, double) { move = x[at]; });
      loss->data<T>()[b] = 0 - paths.weigh();
      for_each_move([&](T& move, int64_t at, double factor) { grad[at] = -factor * move; });
    }
  });
}
OPWRIGHT_INSTANTIATE(warprnnt);

}  // namespace kernels

void composite::warpctc_through_gradient(const Tensor& logits, const Tensor& label,
                                         const Tensor& logits_length, const Tensor& labels_length,
                                         const Tensor& direction, int blank, Tensor* logits_grad) {
  ops::ctc_gradient_grad(logits, label, logits_length, labels_length, direction, blank, logits_grad,
                         nullptr, nullptr, nullptr);
}

void composite::warprnnt_through_gradient(const Tensor& input, const Tensor& label,
                                          const Tensor& input_lengths, const Tensor& label_lengths,
                                          const Tensor& direction, int blank,
                                          double fastemit_lambda, Tensor* input_grad) {
  ops::rnnt_gradient_grad(input, label, input_lengths, label_lengths, direction, blank,
                          fastemit_lambda, input_grad, nullptr, nullptr, nullptr);
}

}  // namespace opwright
