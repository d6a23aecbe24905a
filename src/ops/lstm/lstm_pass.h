// The recurrence of one LSTM layer in one direction, forwards and backwards. Whatever does not
// depend on the previous step is left to the kernels, which do it for the whole sequence at once.
#pragma once

#include <algorithm>
#include <type_traits>

#include "ops/lstm/layout.h"
#include "opwright/gemm.h"
#include "opwright/kernel.h"
#include "opwright/math.h"

namespace opwright::support {

// One pass's part of the reserve. Stored is const for the gradient.
template <typename Stored>
class LstmPass {
  using T = std::remove_const_t<Stored>;

 public:
  // `lengths` is null if every sequence is whole.
  LstmPass(const LstmSizes& sizes, int64_t pass, Stored* reserve, const int64_t* lengths)
      : sizes_(sizes),
        reversed_(pass % sizes.directions == 1),
        lengths_(lengths),
        gates_(reserve + sizes.pass_offset(pass)),
        cells_(gates_ + sizes.rows() * sizes.gates()),
        hiddens_(cells_ + sizes.states_size()) {}

  Stored* gates() const { return gates_; }
  // For each step, the hidden state that it started from: [steps, batch, hidden].
  Stored* previous_hiddens() const { return hiddens_ + before(0, 0); }

  // Expects the input's share of the gates in gates(). w_hh_transposed is [hidden, gates], and
  // `out` is the layer's output, of which this pass writes its own columns.
  void forward(const T* w_hh_transposed, const T* bias, const T* init_h, const T* init_c, T* out,
               T* last_h, T* last_c) const {
    const int64_t hidden = sizes_.hidden, width = sizes_.gates();
    const int64_t state = sizes_.batch * hidden;
    const int64_t first = reversed_ ? sizes_.steps * state : 0;
    std::copy_n(init_h, state, hiddens_ + first);
    std::copy_n(init_c, state, cells_ + first);
    for_each_step(reversed_, [&](int64_t step, int64_t begin, int64_t end) {
      add_product(end - begin, hidden, width, hiddens_ + before(step, begin), w_hh_transposed,
                  gates_ + row(step, begin) * width);
      for (int64_t b = begin; b < end; ++b) {
        T* gates = gates_ + row(step, b) * width;
        T* result = out + output_at(step, b);
        const int64_t from = before(step, b), to = after(step, b);
        if (is_padding(step, b)) {
          std::fill_n(gates, width, 0);
          std::fill_n(result, hidden, 0);
          std::copy_n(cells_ + from, hidden, cells_ + to);
          std::copy_n(hiddens_ + from, hidden, hiddens_ + to);
        } else {
          cell(hidden, gates, bias, cells_ + from, cells_ + to, hiddens_ + to, result);
        }
      }
    });
    const int64_t last = sizes_.steps * state - first;
    std::copy_n(hiddens_ + last, state, last_h);
    std::copy_n(cells_ + last, state, last_c);
  }

  // Writes the gradient of the gates before their activation. h_grad and c_grad start as the
  // gradients of the last state, and end as those of the first.
  void backward(const T* w_hh, const T* out_grad, T* h_grad, T* c_grad, T* gates_grad) const {
    const int64_t hidden = sizes_.hidden, width = sizes_.gates();
    for_each_step(!reversed_, [&](int64_t step, int64_t begin, int64_t end) {
      for (int64_t b = begin; b < end; ++b) {
        const int64_t at = row(step, b) * width;
        if (is_padding(step, b)) {
          std::fill_n(gates_grad + at, width, 0);
        } else {
          cell_grad(hidden, gates_ + at, cells_ + before(step, b), cells_ + after(step, b),
                    out_grad + output_at(step, b), h_grad + b * hidden, c_grad + b * hidden,
                    gates_grad + at);
        }
      }
      add_product(end - begin, width, hidden, gates_grad + row(step, begin) * width, w_hh,
                  h_grad + begin * hidden);
    });
  }

 private:
  int64_t row(int64_t step, int64_t b) const { return step * sizes_.batch + b; }
  int64_t before(int64_t step, int64_t b) const { return row(step + reversed_, b) * sizes_.hidden; }
  int64_t after(int64_t step, int64_t b) const { return row(step + !reversed_, b) * sizes_.hidden; }
  int64_t output_at(int64_t step, int64_t b) const {
    return row(step, b) * sizes_.output() + reversed_ * sizes_.hidden;
  }
  bool is_padding(int64_t step, int64_t b) const { return lengths_ && step >= lengths_[b]; }

  // Sequences are independent, so each thread takes its share of the batch through every step.
  template <typename Body>
  void for_each_step(bool descending, const Body& body) const {
    constexpr int64_t kRowsForGemm = 16;
    const int64_t grain = std::max(kRowsForGemm, grain_for(sizes_.steps * sizes_.gates()));
    parallel_for(sizes_.batch, grain, [&](int64_t begin, int64_t end) {
      for (int64_t i = 0; i < sizes_.steps; ++i) {
        body(descending ? sizes_.steps - 1 - i : i, begin, end);
      }
    });
  }

  // c[m, n] += a[m, k] @ b[k, n]. GEMM would first repack b, which so few rows do not repay.
  static void add_product(int64_t m, int64_t k, int64_t n, const T* a, const T* b, T* c) {
    if (m > 2) return gemm<T>(m, n, k, 1, {a, k}, {b, n}, 1, c, n);
    for (; m > 0; --m, a += k, c += n) {
      vectorized([=] {
        int64_t i = 0;
        for (; i + 4 <= k; i += 4) {
          const T* rows = b + i * n;
          OPWRIGHT_INDEPENDENT
          for (int64_t j = 0; j < n; ++j) {
            c[j] += a[i] * rows[j] + a[i + 1] * rows[n + j] + a[i + 2] * rows[2 * n + j] +
                    a[i + 3] * rows[3 * n + j];
          }
        }
        for (; i < k; ++i) {
          for (int64_t j = 0; j < n; ++j) c[j] += a[i] * b[i * n + j];
        }
      });
    }
  }

  // The gates are input, forget, candidate and output, each `size` long.
  static void cell(int64_t size, T* gates, const T* bias, const T* old_c, T* c, T* h, T* out) {
    vectorized([=] {
      OPWRIGHT_INDEPENDENT
      for (int64_t k = 0; k < 2 * size; ++k) gates[k] = math::sigmoid(gates[k] + bias[k]);
      OPWRIGHT_INDEPENDENT
      for (int64_t k = 2 * size; k < 3 * size; ++k) gates[k] = math::tanh(gates[k] + bias[k]);
      OPWRIGHT_INDEPENDENT
      for (int64_t k = 3 * size; k < 4 * size; ++k) gates[k] = math::sigmoid(gates[k] + bias[k]);
      OPWRIGHT_INDEPENDENT
      for (int64_t k = 0; k < size; ++k) {
        const T state = gates[size + k] * old_c[k] + gates[k] * gates[2 * size + k];
        c[k] = state;
        h[k] = out[k] = gates[3 * size + k] * math::tanh(state);
      }
    });
  }

  // Leaves h_grad zero: the previous hidden state acts only through the gates.
  static void cell_grad(int64_t size, const T* gates, const T* old_c, const T* c, const T* out_grad,
                        T* h_grad, T* c_grad, T* gates_grad) {
    vectorized([=] {
      OPWRIGHT_INDEPENDENT
      for (int64_t k = 0; k < size; ++k) {
        const T input = gates[k], forget = gates[size + k];
        const T candidate = gates[2 * size + k], output = gates[3 * size + k];
        const T squashed = math::tanh(c[k]);
        const T dh = h_grad[k] + out_grad[k];
        const T dc = c_grad[k] + dh * output * (1 - squashed * squashed);
        gates_grad[k] = dc * candidate * input * (1 - input);
        gates_grad[size + k] = dc * old_c[k] * forget * (1 - forget);
        gates_grad[2 * size + k] = dc * input * (1 - candidate * candidate);
        gates_grad[3 * size + k] = dh * squashed * output * (1 - output);
        c_grad[k] = dc * forget;
        h_grad[k] = 0;
      }
    });
  }

  const LstmSizes sizes_;
  const bool reversed_;
  const int64_t* const lengths_;
  Stored* const gates_;
  Stored* const cells_;
  Stored* const hiddens_;
};

}  // namespace opwright::support
