// Summing the rows of a matrix while a parallel kernel produces them, as for a bias's gradient.
#pragma once

#include <algorithm>

#include "opwright/kernel.h"

namespace opwright::support {

// The blocks follow from the shape alone, so the sums do not depend on the thread count.
struct RowBlocks {
  RowBlocks(int64_t row_count, int64_t row_length)
      : rows(row_count),
        length(row_length),
        size(std::clamp<int64_t>(rows / 16, 16, 128)),
        count((rows + size - 1) / size) {}

  // Calls body(block, first_row, end_row) in parallel.
  template <typename Body>
  void for_each(const Body& body) const {
    parallel_for(count, grain_for(size * length), [&](int64_t begin, int64_t end) {
      for (int64_t block = begin; block < end; ++block) {
        body(block, block * size, std::min(rows, (block + 1) * size));
      }
    });
  }

  int64_t rows, length, size, count;
};

// Each block of rows adds into a row of its own. `total` is null if it is not wanted.
template <typename T>
class ColumnSums {
 public:
  ColumnSums(const Context& ctx, Tensor* total, const RowBlocks& blocks) : total_(total) {
    if (total) partial_ = ctx.empty({blocks.count, total->numel()}, dtype_of<T>);
  }

  // Null if the total is not wanted.
  T* start_block(int64_t block) {
    if (!total_) return nullptr;
    T* row = partial_.data<T>() + block * total_->numel();
    std::fill_n(row, total_->numel(), T{0});
    return row;
  }

  void finish(const Context& ctx) {
    if (!total_) return;
    Tensor flat = ctx.reshape(*total_, {total_->numel()});
    ctx.sum_to(partial_, &flat);
  }

 private:
  Tensor* total_;
  Tensor partial_;
};

// Does nothing if `sums` is null. For use inside vectorized().
template <typename T>
[[gnu::always_inline]] inline void add_row(const T* row, int64_t length, T* sums) {
  if (!sums) return;
  OPWRIGHT_INDEPENDENT
  for (int64_t i = 0; i < length; ++i) sums[i] += row[i];
}

}  // namespace opwright::support
