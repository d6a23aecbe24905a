// The loops of a reduction over any axes. They see the input as [outer, size, inner], and the
// result as [outer, inner]. An `element` is a position in the first, and a `slot` in the second.
#pragma once

#include <memory>

#include "ops/common/op.h"

namespace opwright::support {

// The permutation that puts the reduced axes after the others, and keeps the order within each.
IntArray reduced_axes_last(int64_t rank, const IntArray& axis, bool reduce_all);

// Reduced axes that lie side by side are used where they are. Others are first moved to the end.
class Reduction {
 public:
  Reduction(const Shape& shape, const IntArray& axis, bool reduce_all = false);

  const AxisSplit& split() const { return split_; }
  // The contiguous x, with its elements in the order of split().
  Tensor arranged(const Context& ctx, const Tensor& x) const;
  // Where to write x's gradient in that order. It reaches `x_grad` on commit().
  Tensor gradient_buffer(const Context& ctx, const Tensor& x_grad) const;
  void commit(const Context& ctx, const Tensor& buffer, Tensor* x_grad) const;

 private:
  Tensor moved(const Tensor& tensor) const;

  AxisSplit split_{1, 1, 1};
  IntArray order_;  // empty if no axis moves
};

// Calls body(outer, first, count), in parallel, for blocks of the inner axis that fit the cache.
inline constexpr int64_t kColumnsPerBlock = 1024;
template <typename Body>
void for_each_column_block(AxisSplit split, const Body& body) {
  const int64_t blocks = (split.inner + kColumnsPerBlock - 1) / kColumnsPerBlock;
  const int64_t grain = grain_for(split.size * std::min(split.inner, kColumnsPerBlock));
  parallel_for(split.outer * blocks, grain, [&](int64_t begin, int64_t end) {
    for (int64_t task = begin; task < end; ++task) {
      const int64_t first = task % blocks * kColumnsPerBlock;
      body(task / blocks, first, std::min(kColumnsPerBlock, split.inner - first));
    }
  });
}

// Calls body(element, slot) for every element, vectorised. Capture by value.
template <typename Body>
void for_each_element(AxisSplit split, Body body) {
  if (split.inner > 1) {
    return for_each_column_block(split, [&](int64_t outer, int64_t first, int64_t count) {
      vectorized([=] {
        const int64_t slot = outer * split.inner + first;
        for (int64_t k = 0; k < split.size; ++k) {
          const int64_t element = (outer * split.size + k) * split.inner + first;
          OPWRIGHT_INDEPENDENT
          for (int64_t i = 0; i < count; ++i) body(element + i, slot + i);
        }
      });
    });
  }
  const int64_t numel = split.outer * split.size * split.inner;
  parallel_for(numel, grain_for(1), [&](int64_t begin, int64_t end) {
    vectorized([=] {
      for (int64_t slot = begin / split.size, start = begin; start < end; ++slot) {
        const int64_t stop = std::min((slot + 1) * split.size, end);
        OPWRIGHT_INDEPENDENT
        for (int64_t element = start; element < stop; ++element) body(element, slot);
        start = stop;
      }
    });
  });
}

// Combines term(element, slot) over [start, stop), for use inside vectorized().
template <typename Total, typename Term, typename Combine>
[[gnu::always_inline]] inline Total fold_run(int64_t start, int64_t stop, int64_t slot,
                                             Total identity, Term term, Combine combine) {
  constexpr int64_t kLanes = 32;
  Total total = identity;
  if (stop - start >= kLanes) {
    Total lanes[kLanes];
    std::fill_n(lanes, kLanes, identity);
    for (; start + kLanes <= stop; start += kLanes) {
#pragma omp simd
      for (int64_t k = 0; k < kLanes; ++k) lanes[k] = combine(lanes[k], term(start + k, slot));
    }
    constexpr int64_t kQuarter = kLanes / 4;
#pragma omp simd
    for (int64_t k = 0; k < kQuarter; ++k) {
      lanes[k] = combine(combine(lanes[k], lanes[k + kQuarter]),
                         combine(lanes[k + 2 * kQuarter], lanes[k + 3 * kQuarter]));
    }
    for (int64_t k = 0; k < kQuarter; ++k) total = combine(total, lanes[k]);
  }
  for (; start < stop; ++start) total = combine(total, term(start, slot));
  return total;
}

// Sets each totals[slot] to its terms, term(element, slot), combined in an order that depends on
// the shape alone. Capture by value.
template <typename Total, typename Term, typename Combine>
void fold(AxisSplit split, Total identity, Term term, Combine combine, Total* totals) {
  if (split.inner != 1) {
    return for_each_column_block(split, [&](int64_t outer, int64_t first, int64_t count) {
      vectorized([=] {
        const int64_t slot = outer * split.inner + first;
        Total* block = totals + slot;
        std::fill_n(block, count, identity);
        for (int64_t k = 0; k < split.size; ++k) {
          const int64_t element = (outer * split.size + k) * split.inner + first;
          OPWRIGHT_INDEPENDENT
          for (int64_t i = 0; i < count; ++i) {
            block[i] = combine(block[i], term(element + i, slot + i));
          }
        }
      });
    });
  }
  // A long row is cut into runs, so that threads can share it.
  constexpr int64_t kRun = 16384;
  const int64_t runs = std::max<int64_t>((split.size + kRun - 1) / kRun, 1);
  const auto spare = runs > 1 ? std::make_unique<Total[]>(split.outer * runs) : nullptr;
  Total* parts = spare ? spare.get() : totals;
  const int64_t grain = grain_for(std::min(split.size, kRun));
  parallel_for(split.outer * runs, grain, [&](int64_t begin, int64_t end) {
    vectorized([=] {
      for (int64_t task = begin; task < end; ++task) {
        const int64_t slot = runs > 1 ? task / runs : task;
        const int64_t start = slot * split.size + (task - slot * runs) * kRun;
        const int64_t stop = std::min(start + kRun, (slot + 1) * split.size);
        parts[task] = fold_run(start, stop, slot, identity, term, combine);
      }
    });
  });
  for (int64_t slot = 0; spare && slot < split.outer; ++slot) {
    totals[slot] = identity;
    for (int64_t run = 0; run < runs; ++run) {
      totals[slot] = combine(totals[slot], parts[slot * runs + run]);
    }
  }
}

// A reduction's result or its gradient, in a shape that broadcasts against x.
inline Tensor with_kept_axes(const Tensor& reduced, const Tensor& x, const IntArray& axis,
                             bool reduce_all) {
  return ops::reshape(reduced, reduced_shape(x.shape(), axis, true, reduce_all));
}

inline Tensor sum_keeping_axes(const Tensor& x, const IntArray& axis, bool reduce_all) {
  return ops::sum(x, reduce_all ? IntArray{} : axis, DType::undefined, true);
}

}  // namespace opwright::support
