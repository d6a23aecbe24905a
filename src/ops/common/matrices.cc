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

// Calls body with the first element of `out`, whose type is T or its widened one.
template <typename T, typename Body>
void with_results(Tensor* out, const Body& body) {
  if (out->dtype() == dtype_of<T>) return body(out->data<T>());
  body(out->data<Widened<T>>());
}

// Calls add(block) on blocks of a result with any strides. Their sums start as its elements if
// `reads`, and are stored afterwards.
template <typename Result, typename Add>
void update_in_blocks(int64_t m, int64_t n, int64_t k, Result* results, int64_t down, int64_t along,
                      bool reads, const Add& add) {
  for_each_result_block<Widened<Result>>(m, n, k, [&](const auto& block) {
    Result* corner = results + block.row * down + block.column * along;
    for (int64_t i = 0; reads && i < block.rows; ++i) {
      widen(corner + i * down, block.columns, block.sums + i * block.columns, along);
    }
    add(block);
    for (int64_t i = 0; i < block.rows; ++i) {
      narrow(block.sums + i * block.columns, block.columns, corner + i * down, along);
    }
  });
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
  const auto multiply = [&](int64_t position, auto* results) {
    const auto operand = [&](Matrix<T> first, const Tensor& matrices, int64_t term) {
      first.data += batch_offset(matrices, kept, position);
      if (term > 0) first.data += batch_offset(matrices, summed, term);
      return first;
    };
    if (terms == 1) {
      return gemm<T>(m, n, k, 1, operand(first_a, a, 0), operand(first_b, b, 0), adds, results, n);
    }
    update_in_blocks(m, n, k * terms, results, n, 1, adds, [&](const auto& block) {
      RunningSum<Widened<T>> total(block.sums, block.rows * block.columns);
      for (int64_t term = 0; term < terms; ++term) {
        gemm<T>(block.rows, block.columns, k, 1, operand(first_a, a, term).from(block.row, 0),
                operand(first_b, b, term).from(0, block.column), adds || term > 0, block.sums,
                block.columns);
        total.count_term();
      }
      total.finish();
    });
  };
  // With few rows or columns, it is reading the other operand that takes the time.
  const int64_t work = std::max(m * n / 16, (m + n) / 4 + 1) * k * terms;
  with_results<T>(&out, [&](auto* results) {
    parallel_for(count / terms, grain_for(work), [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) multiply(i, results + i * m * n);
    });
  });
}

template <typename T>
void add_product(const Context& ctx, Widened<T> alpha, Tensor a, Tensor b, Widened<T> beta,
                 Tensor* out) {
  const int64_t m = a.dim(0), k = a.dim(1), n = b.dim(1);
  const int64_t down = m == 1 ? n : out->strides()[0];
  const int64_t along = n == 1 ? 1 : out->strides()[1];
  if (out->numel() == 0) return;
  if (down == 1 && along >= m && n > 1 && m > 1) {
    Tensor by_rows = transposed(*out);
    return add_product<T>(ctx, alpha, transposed(b), transposed(a), beta, &by_rows);
  }
  const Matrix<T> left = describe<T>(ctx, &a);
  const Matrix<T> right = describe<T>(ctx, &b);
  with_results<T>(out, [&](auto* results) {
    if (along == 1 && down >= n) return gemm<T>(m, n, k, alpha, left, right, beta, results, down);
    update_in_blocks(m, n, k, results, down, along, beta != 0, [&](const auto& block) {
      gemm<T>(block.rows, block.columns, k, alpha, left.from(block.row, 0),
              right.from(0, block.column), beta, block.sums, block.columns);
    });
  });
}

template <typename T>
void sum_of_rows(const Context& ctx, const Tensor& matrix, Tensor* out) {
  if (!is_16bit(matrix.dtype())) return ctx.sum_to(matrix, out);
  Tensor ones = ctx.empty({1, matrix.dim(0)}, matrix.dtype());
  ctx.fill(1, &ones);
  multiply_matrices<T>(ctx, ones, matrix, ctx.reshape(*out, {1, matrix.dim(1)}));
}

#define OPWRIGHT_MATRICES(T)                                                                      \
  template void multiply_matrices<T>(const Context&, const Tensor&, const Tensor&, Tensor, bool); \
  template void add_product<T>(const Context&, Widened<T>, Tensor, Tensor, Widened<T>, Tensor*);  \
  template void sum_of_rows<T>(const Context&, const Tensor&, Tensor*)
OPWRIGHT_MATRICES(float16);
OPWRIGHT_MATRICES(bfloat16);
OPWRIGHT_MATRICES(float);
OPWRIGHT_MATRICES(double);

}  // namespace opwright::support
