// What the routines for matrix products share: gemm's arguments, and ways to cut them up.
#pragma once

#include <algorithm>

#include "core/allocator.h"
#include "opwright/gemm.h"

namespace opwright::detail {

// The arguments of gemm, with a result of the type that it sums in.
template <typename T>
struct Product {
  using Sum = Widened<T>;

  Product part(int64_t row, int64_t column, int64_t rows, int64_t columns) const {
    Sum* const corner = c + row * c_row_stride + column;
    return {rows, columns, k, alpha, a.from(row, 0), b.from(0, column), beta, corner, c_row_stride};
  }

  // Some of the inner axis. Run in order, these add up to the whole.
  Product terms(int64_t first, int64_t count) const {
    const Sum keeps = first == 0 ? beta : 1;
    return {m, n, count, alpha, a.from(0, first), b.from(first, 0), keeps, c, c_row_stride};
  }

  int64_t m, n, k;
  Sum alpha;
  Matrix<T> a, b;
  Sum beta;
  Sum* c;
  int64_t c_row_stride;
};

constexpr int64_t parts_in(int64_t size, int64_t part) { return (size + part - 1) / part; }

// Calls body(first, count) on the fewest parts of `size` that are no longer than `most`. They are
// whole units, apart from the last, and as equal as that allows.
template <typename Body>
[[gnu::always_inline]] inline void for_each_part(int64_t size, int64_t most, int64_t unit,
                                                 const Body& body) {
  int64_t parts = size <= most ? 1 : parts_in(size, most / unit * unit);
  for (int64_t first = 0; first < size; --parts) {
    const int64_t left = size - first;
    const int64_t count = parts == 1 ? left : std::min(left, parts_in(left, parts * unit) * unit);
    body(first, count);
    first += count;
  }
}

// Working memory for a block or a panel.
template <typename T>
class Scratch {
 public:
  explicit Scratch(int64_t count)
      : bytes_(count * sizeof(T)), data(static_cast<T*>(allocate_buffer(bytes_))) {}
  Scratch(const Scratch&) = delete;
  ~Scratch() { free_buffer(data, bytes_); }

 private:
  const size_t bytes_;

 public:
  T* const data;
};

// A block of the result is large enough to repay rearranging its operands. With few terms that
// costs little, and a smaller block stays in the cache.
constexpr int64_t most_block_rows(int64_t k) { return 16 * std::clamp<int64_t>(k, 2, 32); }
constexpr int64_t most_block_size(int64_t k) { return 768 * most_block_rows(k); }

// Calls body(row, column, rows, columns) on blocks that cover the result of a product.
template <typename Body>
void for_each_block(int64_t m, int64_t n, int64_t k, const Body& body) {
  for_each_part(m, most_block_rows(k), 8, [&](int64_t row, int64_t rows) {
    for_each_part(n, most_block_size(k) / rows, 48,
                  [&](int64_t column, int64_t columns) { body(row, column, rows, columns); });
  });
}

}  // namespace opwright::detail
