// The three products of a batch of sparse matrices with dense ones. Each one's gradients are the
// other two. Results do not depend on the number of threads.
#pragma once

#include "ops/common/op.h"

namespace opwright::support {

// The positions of a sparse tensor [..., rows, columns], with no dense axes. The dense operands
// have the same batch, and contiguous rows of `width` elements. T is float or double.
class SparseMatrices {
 public:
  explicit SparseMatrices(const MetaTensor& sparse);

  const Pattern& pattern() const { return pattern_; }

  // out[row] = alpha * the sum of values[row, column] * by_column[column].
  template <typename T>
  void multiply(T alpha, const T* values, const T* by_column, int64_t width, T* out) const;
  // out[column] = alpha * the sum of values[row, column] * by_row[row].
  template <typename T>
  void multiply_transposed(T alpha, const T* values, const T* by_row, int64_t width, T* out) const;
  // values[row, column] = alpha * the dot product of by_row[row] and by_column[column].
  template <typename T>
  void sample(T alpha, const T* by_row, const T* by_column, int64_t width, T* values) const;

 private:
  int64_t row_grain(int64_t width) const;

  Pattern pattern_;
  int64_t batch_;
  int64_t rows_;
  int64_t columns_;
};

inline MetaTensor product_of(In x, In y) {
  expect_floating("x", x);
  expect_floating("y", y);
  if (x.rank() < 2 || x.rank() != y.rank() || x.dim(-1) != y.dim(-2) ||
      !std::equal(x.shape().begin(), x.shape().end() - 2, y.shape().begin())) {
    throw ValueError("x and y must have shapes [*, m, k] and [*, k, n] with the same *, but have ",
                     x.shape(), " and ", y.shape());
  }
  Shape shape = x.shape();
  shape.back() = y.dim(-1);
  numel_of(shape);
  return {shape, promote(x.dtype(), y.dtype())};
}

}  // namespace opwright::support
