#include "ops/common/matrices.h"

#include <algorithm>

#include "ops/common/long_sums.h"
#include "opwright/gemm.h"

namespace opwright::support {
namespace {

Shape batch_of(const Tensor& matrices) {
  return Shape(matrices.shape().begin(), matrices.shape().end() - 2);
}

// BLAS takes a matrix whose rows, or whose columns, are contiguous and do not overlap.
template <typename T>
Matrix<T> describe(const Context& ctx, Tensor* matrices) {
  const int64_t rows = matrices->dim(-2);
  const int64_t columns = matrices->dim(-1);
  const int64_t row_stride = rows == 1 ? columns : matrices->strides().end()[-2];
  const int64_t column_stride = columns == 1 ? 1 : matrices->strides().back();
  if (column_stride == 1 && row_stride >= columns) return {matrices->data<T>(), row_stride, false};
  if ((row_stride == 1 || rows == 1) && column_stride >= rows) {
    return {matrices->data<T>(), column_stride, true};
  }
  *matrices = ctx.contiguous(*matrices);
  return {matrices->data<T>(), columns, false};
}

// Where the matrix for one position in the broadcast batch starts.
int64_t batch_offset(const Tensor& matrices, const Shape& batch, int64_t position) {
  int64_t offset = 0;
  for (int64_t back = 1; back <= matrices.rank() - 2; ++back) {
    const int64_t axis = matrices.rank() - 2 - back;
    const int64_t size = batch[batch.size() - back];
    if (matrices.shape()[axis] != 1) offset += position % size * matrices.strides()[axis];
    position /= size;
  }
  return offset;
}

}  // namespace

Tensor transposed(const Tensor& matrices) {
  Shape shape = matrices.shape();
  IntArray strides = matrices.strides();
  std::swap(shape.end()[-2], shape.back());
  std::swap(strides.end()[-2], strides.back());
  return matrices.as_strided(shape, strides);
}

template <typename T>
void multiply_matrices(const Context& ctx, const Tensor& given_a, const Tensor& given_b, Tensor out,
                       bool adds) {
  if (out.numel() == 0) return;
  if (given_a.numel() == 0 || given_b.numel() == 0) return adds ? void() : ctx.fill(0, &out);
  if (given_a.rank() == 2 && given_b.rank() == 2) {
    return add_product<T>(ctx, 1, given_a, given_b, adds, &out);
  }
  Tensor a = given_a;
  Tensor b = given_b;
  const int64_t m = a.dim(-2);
  const int64_t k = a.dim(-1);
  const int64_t n = b.dim(-1);
  const Shape batch = broadcast_shapes(batch_of(a), batch_of(b));
  const int64_t count = numel_of(batch);
  const bool sums = out.numel() != count * m * n;
  // One large product beats many small ones.
  if (count > 1 && !sums && b.numel() == k * n && a.is_contiguous()) {
    return multiply_matrices<T>(ctx, ctx.reshape(a, {count * m, k}), ctx.reshape(b, {k, n}),
                                ctx.reshape(out, {count * m, n}), adds);
  }
  if (count > 1 && out.numel() == m * n && batch_of(a) == batch_of(b)) {
    return multiply_matrices<T>(ctx, transposed(ctx.reshape(transposed(a), {count * k, m})),
                                ctx.reshape(b, {count * k, n}), ctx.reshape(out, {m, n}), adds);
  }
  const Matrix<T> first_a = describe<T>(ctx, &a);
  const Matrix<T> first_b = describe<T>(ctx, &b);
  // The batch, as the axes that `out` has and those that are summed over.
  Shape kept = batch_of(out);
  while (kept.size() < batch.size()) kept.insert(kept.begin(), 1);
  Shape summed = batch;
  for (size_t back = 1; back <= batch.size(); ++back) summed.end()[-back] /= kept.end()[-back];
  const int64_t terms = numel_of(summed);
  // A long sum has totals in double, for a band of rows at a time.
  const int64_t band = is_long_sum<T>(terms) ? (1 << 16) / n + 1 : m;
  parallel_for(count / terms, grain_for(m * n / 16 * k * terms), [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      for (int64_t row = 0; row < m; row += band) {
        const int64_t rows = std::min(band, m - row);
        T* results = out.data<T>() + (i * m + row) * n;
        RunningSum<T> total(results, rows * n);
        for (int64_t term = 0; term < terms; ++term) {
          Matrix<T> left = first_a;
          Matrix<T> right = first_b;
          left.data += batch_offset(a, kept, i) + batch_offset(a, summed, term) +
                       row * (left.transposed ? 1 : left.row_stride);
          right.data += batch_offset(b, kept, i) + batch_offset(b, summed, term);
          gemm<T>(rows, n, k, 1, left, right, adds || term > 0, results, n);
          total.count_term();
        }
        total.finish();
      }
    }
  });
}

template void multiply_matrices<float>(const Context&, const Tensor&, const Tensor&, Tensor, bool);
template void multiply_matrices<double>(const Context&, const Tensor&, const Tensor&, Tensor, bool);

template <typename T>
void add_product(const Context& ctx, T alpha, Tensor a, Tensor b, T beta, Tensor* out) {
  const Matrix<T> left = describe<T>(ctx, &a);
  const Matrix<T> right = describe<T>(ctx, &b);
  gemm<T>(a.dim(0), b.dim(1), a.dim(1), alpha, left, right, beta, out->data<T>(), b.dim(1));
}

template void add_product(const Context&, float, Tensor, Tensor, float, Tensor*);
template void add_product(const Context&, double, Tensor, Tensor, double, Tensor*);

}  // namespace opwright::support
