#include "ops/sparse_products/sparse_matrices.h"

#include <algorithm>

#include "ops/common/long_sums.h"
#include "ops/common/rows.h"
#include "ops/common/sparse.h"

namespace opwright::support {
namespace {

// The entries of a pattern, by pointers that a vectorised loop can hold by value.
struct Entries {
  explicit Entries(const Pattern& pattern)
      : starts(pattern.rows().starts.data()),
        columns(pattern.rows().columns.data()),
        last(pattern.size() - 1) {}

  // Columns come in no useful order, so the dense row of a later entry is fetched in advance.
  template <typename T>
  [[gnu::always_inline]] void look_ahead(int64_t entry, const T* matrix, int64_t width) const {
    constexpr int64_t kAhead = 8, kLine = 64 / sizeof(T), kMostLines = 8;
    const T* row = matrix + columns[std::min(entry + kAhead, last)] * width;
    for (int64_t i = 0; i < std::min(width, kMostLines * kLine); i += kLine) {
      __builtin_prefetch(row + i);
    }
  }

  const int64_t* starts;
  const int64_t* columns;
  int64_t last;
};

// One row of a product, from the entries in [first, stop). For use inside vectorized().
template <typename T, typename Total>
[[gnu::always_inline]] inline void multiply_row(const Entries& entries, int64_t first, int64_t stop,
                                                T alpha, const T* values, const T* matrix,
                                                int64_t width, Total* out) {
  std::fill_n(out, width, 0);
  for (int64_t i = first; i < stop; ++i) {
    entries.look_ahead(i, matrix, width);
    add_scaled(alpha * values[i], matrix + entries.columns[i] * width, width, out);
  }
}

}  // namespace

SparseMatrices::SparseMatrices(const MetaTensor& sparse)
    : pattern_(sparse.pattern().rank() == sparse.rank()
                   ? sparse.pattern()
                   : Pattern(sparse.layout(), sparse.shape(), element_keys(sparse))),
      batch_(split_at_axis(sparse.shape(), -2).outer),
      rows_(sparse.dim(-2)),
      columns_(sparse.dim(-1)) {}

int64_t SparseMatrices::row_grain(int64_t width) const {
  return grain_for((pattern_.size() / (batch_ * rows_) + 1) * width);
}

template <typename T>
void SparseMatrices::multiply(T alpha, const T* values, const T* by_column, int64_t width,
                              T* out) const {
  if (width == 0 || batch_ == 0 || rows_ == 0) return;
  const Entries entries(pattern_);
  parallel_for(batch_ * rows_, row_grain(width), [&](int64_t begin, int64_t end) {
    std::vector<double> buffer(is_long_sum<T>(columns_) ? width : 0);
    vectorized([=, rows = rows_, columns = columns_, totals = buffer.data()] {
      for (int64_t row = begin; row < end; ++row) {
        const T* matrix = by_column + row / rows * columns * width;
        const int64_t first = entries.starts[row], stop = entries.starts[row + 1];
        if (width == 1) {
          double sum = 0;
          for (int64_t i = first; i < stop; ++i) sum += values[i] * matrix[entries.columns[i]];
          out[row] = alpha * sum;
          continue;
        }
        if (is_long_sum<T>(stop - first)) {
          multiply_row(entries, first, stop, alpha, values, matrix, width, totals);
          std::copy_n(totals, width, out + row * width);
        } else {
          multiply_row(entries, first, stop, alpha, values, matrix, width, out + row * width);
        }
      }
    });
  });
}

// Each thread owns a range of columns and passes over every row, so none writes another's sums.
template <typename T>
void SparseMatrices::multiply_transposed(T alpha, const T* values, const T* by_row, int64_t width,
                                         T* out) const {
  if (width == 0 || batch_ == 0 || columns_ == 0) return;
  const Entries entries(pattern_);
  const int64_t grain = grain_for((pattern_.size() / columns_ + batch_) * width);
  RowSums<T> sums(out, {batch_, columns_, width}, entries.columns,
                  is_long_sum<T>(rows_) ? pattern_.size() : 0);
  parallel_for(columns_, grain, [&](int64_t begin, int64_t end) {
    vectorized([=, add = sums.adder(), batch = batch_, rows = rows_, columns = columns_] {
      for (int64_t index = 0; index < batch; ++index) {
        T* matrix = out + index * columns * width;
        std::fill(matrix + begin * width, matrix + end * width, 0);
        for (int64_t row = index * rows; row < (index + 1) * rows; ++row) {
          int64_t i = entries.starts[row];
          const int64_t stop = entries.starts[row + 1];
          while (i < stop && entries.columns[i] < begin) ++i;
          for (; i < stop && entries.columns[i] < end; ++i) {
            if (end - begin == columns) entries.look_ahead(i, matrix, width);
            add(index, entries.columns[i], 0, alpha * values[i], by_row + row * width, width);
          }
        }
      }
    });
  });
  sums.finish();
}

template <typename T>
void SparseMatrices::sample(T alpha, const T* by_row, const T* by_column, int64_t width,
                            T* values) const {
  if (width == 0 || pattern_.size() == 0) {
    std::fill_n(values, pattern_.size(), 0);
    return;
  }
  const Entries entries(pattern_);
  parallel_for(batch_ * rows_, row_grain(width), [&](int64_t begin, int64_t end) {
    vectorized([=, rows = rows_, columns = columns_] {
      for (int64_t row = begin; row < end; ++row) {
        const T* matrix = by_column + row / rows * columns * width;
        const T* left = by_row + row * width;
        for (int64_t i = entries.starts[row]; i < entries.starts[row + 1]; ++i) {
          entries.look_ahead(i, matrix, width);
          const T* right = matrix + entries.columns[i] * width;
          values[i] = alpha * sum_of<T>(width, [=](int64_t k) { return left[k] * right[k]; });
        }
      }
    });
  });
}

#define OPWRIGHT_PRODUCTS(T)                                                                   \
  template void SparseMatrices::multiply(T, const T*, const T*, int64_t, T*) const;            \
  template void SparseMatrices::multiply_transposed(T, const T*, const T*, int64_t, T*) const; \
  template void SparseMatrices::sample(T, const T*, const T*, int64_t, T*) const

OPWRIGHT_PRODUCTS(float);
OPWRIGHT_PRODUCTS(double);

}  // namespace opwright::support
