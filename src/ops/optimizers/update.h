// Brings a parameter, its gradient and its state to an optimizer's rule for one element.
#pragma once

#include <array>
#include <utility>

#include "ops/optimizers/blocks.h"

namespace opwright::optimizers {

// What becomes of the rows that a SelectedRows gradient lacks.
enum class OtherRows { have_zero_gradient, are_skipped };

class Update {
 public:
  static constexpr size_t kMostState = 3;

  // Some elements in a row, as T.
  template <typename T>
  struct Run {
    int64_t count;
    T* weights;
    const T* grads;
    T* state[kMostState];
  };
  // What a visit changes. One that changes only the weights is given no gradients.
  enum class Writes { all, state, weights };

  // `master` is null unless it holds the weights, of which `param` is then a rounded copy. Null
  // members of `state` come last.
  Update(const Tensor& grad, OtherRows other_rows, const Tensor* param, const Tensor* master,
         const std::array<const Tensor*, kMostState>& state)
      : weights_(master ? *master : *param), grads_(grad) {
    if (master) rounded_ = Floats(*param);
    for (size_t i = 0; i < kMostState && state[i]; ++i) state_[i] = Floats(*state[i]);
    if (!grad.pattern()) return;
    rows_ = &grad.pattern().keys();
    if (grads_.count() > 0) width_ = grads_.count() / grad.pattern().size();
    skips_ = other_rows == OtherRows::are_skipped;
  }

  // Says where each of the gradient's rows lies in a parameter that is itself sparse.
  void place_rows(const std::vector<int64_t>* rows) { rows_ = rows; }

  DType dtype() const { return weights_.dtype(); }
  bool has_state(size_t index) const { return static_cast<bool>(state_[index]); }
  // The number of elements that it visits.
  int64_t count() const { return skips_ ? grads_.count() : weights_.count(); }

  // Calls body(run) on runs that cover one block.
  template <typename T, typename Body>
  void visit(int64_t block, Writes writes, const Body& body) const {
    alignas(64) T buffers[2 + kMostState][kBlock];
    const int64_t end = std::min(count(), (block + 1) * kBlock);
    for (int64_t at = block * kBlock, length; at < end; at += length) {
      length = skips_ ? std::min(end - at, width_ - at % width_) : end - at;
      const int64_t first = skips_ ? (*rows_)[at / width_] * width_ + at % width_ : at;
      Run<T> run{length, weights_.read(first, length, buffers[0]), nullptr, {}};
      if (writes != Writes::weights) run.grads = read_grads(at, length, buffers[1]);
      for (size_t i = 0; i < kMostState && state_[i]; ++i) {
        run.state[i] = state_[i].read(first, length, buffers[2 + i]);
      }
      body(run);
      for (size_t i = 0; writes != Writes::weights && i < kMostState && state_[i]; ++i) {
        state_[i].write(first, length, run.state[i]);
      }
      if (writes == Writes::state) continue;
      weights_.write(first, length, run.weights);
      if (rounded_) rounded_.write(first, length, run.weights);
    }
  }

  // Calls rule(weight&, grad, state&...) on each element of one block.
  template <size_t States, template <typename> class Rule, typename T>
  void apply(const Rule<T>& rule, int64_t block) const {
    visit<T>(block, Writes::all,
             [&](const Run<T>& run) { sweep_run(rule, run, std::make_index_sequence<States>()); });
  }

  // The same on all blocks.
  template <size_t States, typename Rule>
  void apply(const Rule& rule) const {
    for_each_block([&](int64_t block) { apply<States>(rule, block); });
  }

  template <typename Body>
  void for_each_block(const Body& body, bool in_parallel = true) const {
    const int64_t blocks = blocks_in(count());
    parallel_for(blocks, in_parallel ? grain_for(kBlock) : blocks, [&](int64_t begin, int64_t end) {
      for (int64_t block = begin; block < end; ++block) body(block);
    });
  }

 private:
  template <typename Rule, typename T, size_t... I>
  static void sweep_run(const Rule& rule, const Run<T>& run, std::index_sequence<I...>) {
    vectorized([rule, run] {
      const auto element = [&](int64_t i) {
        [&](T weight, auto... state) {
          rule(weight, run.grads[i], state...);
          run.weights[i] = weight;
          ((run.state[I][i] = state), ...);
        }(run.weights[i], run.state[I][i]...);
      };
      sweep_block(run.count, element);
    });
  }

  template <typename T>
  const T* read_grads(int64_t first, int64_t count, T* buffer) const {
    if (!rows_ || skips_) return grads_.read(first, count, buffer);
    std::fill_n(buffer, count, T(0));
    auto row = std::lower_bound(rows_->begin(), rows_->end(), first / width_);
    for (; row != rows_->end() && *row * width_ < first + count; ++row) {
      const int64_t begin = std::max(*row * width_, first);
      const int64_t end = std::min((*row + 1) * width_, first + count);
      const int64_t stored = (row - rows_->begin()) * width_ + begin % width_;
      grads_.copy(stored, end - begin, buffer + (begin - first));
    }
    return buffer;
  }

  Floats weights_, rounded_, grads_, state_[kMostState];
  // Those that the gradient stores. Null if it is dense.
  const std::vector<int64_t>* rows_ = nullptr;
  int64_t width_ = 1;
  bool skips_ = false;
};

}  // namespace opwright::optimizers
