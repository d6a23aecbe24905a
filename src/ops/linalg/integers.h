// Matrix products of integers, which wrap around as their other arithmetic does.
#pragma once

#include "ops/common/op.h"

namespace opwright {

// Unsigned, and too wide to be promoted to int.
template <typename T>
using Wrapping = std::common_type_t<std::make_unsigned_t<T>, unsigned>;

// out = a @ b, whose batch axes broadcast to those of the contiguous `out`.
template <typename T>
void multiply_integers(const Context& ctx, const Tensor& a, const Tensor& b, Tensor out) {
  if (out.numel() == 0) return;
  const int64_t rows = a.dim(-2), terms = a.dim(-1), columns = b.dim(-1);
  const Tensor left = ctx.contiguous(a), right = ctx.contiguous(b);
  const auto matrix_of = [&](const Tensor& operand, int64_t batch) {
    int64_t offset = 0, stride = operand.dim(-2) * operand.dim(-1);
    for (int axis = -3; axis >= -operand.rank(); --axis) {
      offset += batch % out.dim(axis) % operand.dim(axis) * stride;
      stride *= operand.dim(axis);
      batch /= out.dim(axis);
    }
    return operand.data<T>() + offset;
  };
  T* const results = out.data<T>();
  parallel_for(out.numel() / columns, grain_for(terms * columns), [&](int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; ++row) {
      const T* factors = matrix_of(left, row / rows) + row % rows * terms;
      const T* matrix = matrix_of(right, row / rows);
      T* sums = results + row * columns;
      std::fill_n(sums, columns, 0);
      for (int64_t k = 0; k < terms; ++k) {
        const Wrapping<T> factor = factors[k];
        OPWRIGHT_INDEPENDENT
        for (int64_t j = 0; j < columns; ++j) sums[j] += factor * matrix[k * columns + j];
      }
    }
  });
}

}  // namespace opwright
