#include <algorithm>

#include "ops/common/sparse.h"
#include "opwright/op/sparse_crows.h"
#include "opwright/op/sparse_indices.h"
#include "opwright/op/sparse_mask_as.h"
#include "opwright/op/sparse_selected_rows.h"
#include "opwright/op/sparse_sparse_coo_tensor.h"
#include "opwright/op/sparse_sparse_csr_tensor.h"
#include "opwright/op/sparse_to_dense.h"
#include "opwright/op/sparse_to_sparse_coo.h"
#include "opwright/op/sparse_to_sparse_csr.h"
#include "opwright/op/sparse_values.h"
#include "opwright/op/sparse_with_values.h"

namespace opwright::kernels {
namespace {

using namespace support;

Keys read_all(const Context& ctx, const Tensor& indices) {
  const Tensor wide = ctx.contiguous(indices, DType::int64);
  return Keys(wide.data<int64_t>(), wide.data<int64_t>() + wide.numel());
}

int64_t checked_index(const char* name, int64_t index, int64_t size) {
  if (index >= 0 && index < size) return index;
  throw IndexError(name, " must hold values in [0, ", size, "), but holds ", index);
}

// `indices` has one row for each axis of `shape`.
Keys keys_from_indices(const char* name, const Keys& indices, const Shape& shape, int64_t count) {
  // With no rows it takes no memory, so nothing else bounds its length.
  constexpr int64_t kMostWithoutAxes = 1 << 24;
  if (shape.empty() && count > kMostWithoutAxes) {
    throw ValueError(name, " has no rows, so all of its ", count, " columns name one position");
  }
  Keys keys(count, 0);
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    for (int64_t i = 0; i < count; ++i) {
      keys[i] = keys[i] * shape[axis] + checked_index(name, indices[axis * count + i], shape[axis]);
    }
  }
  return keys;
}

Keys keys_from_csr(const Context& ctx, const Tensor& crows, const Tensor& cols,
                   const Shape& shape) {
  const Keys pointers = read_all(ctx, crows);
  Keys keys = read_all(ctx, cols);
  const auto count = static_cast<int64_t>(keys.size());
  const int64_t rows = shape.end()[-2];
  int64_t next = 0;
  int64_t row = 0;
  for (size_t at = 0; at < pointers.size(); ++at) {
    if (at % (rows + 1) == 0) {
      if (pointers[at] != 0)
        throw ValueError("crows must start at 0, but starts at ", pointers[at]);
      continue;
    }
    if (pointers[at] < pointers[at - 1] || pointers[at] - pointers[at - 1] > count - next) {
      throw ValueError("crows must rise to the ", count, " of cols, but goes from ",
                       pointers[at - 1], " to ", pointers[at]);
    }
    for (const int64_t end = next + pointers[at] - pointers[at - 1]; next < end; ++next) {
      keys[next] = row * shape.back() + checked_index("cols", keys[next], shape.back());
    }
    ++row;
  }
  if (next != count) throw ValueError("crows counts ", next, " values, but cols has ", count);
  return keys;
}

Shape leading(const Shape& shape, int64_t rank) {
  return Shape(shape.begin(), shape.begin() + rank);
}

void store_indices(const Context& ctx, const Keys& indices, Tensor* out) {
  ctx.copy(Tensor::from_values(out->shape(), indices), out);
}

// x with this many sparse axes. Of a dense x, the blocks that are not all zero.
Tensor sparsify(const Context& ctx, const Tensor& x, Layout layout, int64_t rank) {
  const Shape shape = leading(x.shape(), rank);
  const int64_t block = x.numel() ? x.numel() / numel_of(shape) : 1;
  Keys keys;
  const auto keep = [&](int64_t element) {
    if (keys.empty() || keys.back() != element / block) keys.push_back(element / block);
  };
  if (x.pattern()) {
    for (const int64_t element : element_keys(x.meta())) keep(element);
  } else {
    const Tensor nonzero = ctx.contiguous(x, DType::boolean);
    const bool* flags = nonzero.data<bool>();
    for (int64_t i = 0; i < x.numel(); ++i) {
      if (flags[i]) keep(i);
    }
  }
  const Tensor values = blocks_at(ctx, x, rank, keys);
  const DType index_dtype = x.pattern() ? x.pattern().index_dtype() : DType::int64;
  return Tensor::sparse(Pattern(layout, shape, std::move(keys), index_dtype), values);
}

}  // namespace

template <typename T>
void sparse_coo_tensor(const Context& ctx, const Tensor& values, const Tensor& indices,
                       const IntArray& shape, Tensor* out) {
  const Keys all = read_all(ctx, indices);
  const int64_t count = indices.dim(1);
  Shape sparse_shape = shape.empty() ? Shape(indices.dim(0), 0) : leading(shape, indices.dim(0));
  for (size_t i = 0; i < all.size() && shape.empty(); ++i) {
    const int64_t index = checked_index("indices", all[i], INT64_MAX);
    sparse_shape[i / count] = std::max(sparse_shape[i / count], index + 1);
  }
  numel_of(sparse_shape);
  const Keys keys = keys_from_indices("indices", all, sparse_shape, count);
  *out = assemble(ctx, Layout::sparse_coo, sparse_shape, keys, values, indices.dtype());
}
OPWRIGHT_INSTANTIATE(sparse_coo_tensor);

template <typename T>
void sparse_coo_tensor_grad(const Context& ctx, const Tensor& indices, const Tensor& out_grad,
                            Tensor* values_grad) {
  const Shape shape = leading(out_grad.shape(), indices.dim(0));
  const Keys keys = keys_from_indices("indices", read_all(ctx, indices), shape, indices.dim(1));
  *values_grad = blocks_at(ctx, out_grad, shape.size(), keys);
}
OPWRIGHT_INSTANTIATE(sparse_coo_tensor_grad);

template <typename T>
void sparse_csr_tensor(const Context& ctx, const Tensor& values, const Tensor& crows,
                       const Tensor& cols, const IntArray& shape, Tensor* out) {
  const Keys keys = keys_from_csr(ctx, crows, cols, shape);
  *out = assemble(ctx, Layout::sparse_csr, shape, keys, values, cols.dtype());
}
OPWRIGHT_INSTANTIATE(sparse_csr_tensor);

template <typename T>
void sparse_csr_tensor_grad(const Context& ctx, const Tensor& crows, const Tensor& cols,
                            const Tensor& out_grad, Tensor* values_grad) {
  const Keys keys = keys_from_csr(ctx, crows, cols, out_grad.shape());
  *values_grad = blocks_at(ctx, out_grad, out_grad.rank(), keys);
}
OPWRIGHT_INSTANTIATE(sparse_csr_tensor_grad);

template <typename T>
void sparse_selected_rows(const Context& ctx, const Tensor& values, const Tensor& rows,
                          int64_t height, Tensor* out) {
  const Keys keys = keys_from_indices("rows", read_all(ctx, rows), {height}, rows.numel());
  *out = assemble(ctx, Layout::selected_rows, {height}, keys, values, rows.dtype());
}
OPWRIGHT_INSTANTIATE(sparse_selected_rows);

template <typename T>
void sparse_selected_rows_grad(const Context& ctx, const Tensor& rows, const Tensor& out_grad,
                               Tensor* values_grad) {
  const Keys keys = keys_from_indices("rows", read_all(ctx, rows), {out_grad.dim(0)}, rows.numel());
  *values_grad = blocks_at(ctx, out_grad, 1, keys);
}
OPWRIGHT_INSTANTIATE(sparse_selected_rows_grad);

template <typename T>
void sparse_with_values(const Context& ctx, const Tensor& values, Tensor* out) {
  store_values(ctx, values, out);
}
OPWRIGHT_INSTANTIATE(sparse_with_values);

template <typename T>
void sparse_values(const Context& ctx, const Tensor& x, Tensor* out) {
  ctx.copy(x.values(), out);
}
OPWRIGHT_INSTANTIATE(sparse_values);

template <typename T>
void sparse_indices(const Context& ctx, const Tensor& x, Tensor* out) {
  const Pattern& pattern = x.pattern();
  Keys indices(out->numel());
  int64_t column = 0;
  map_keys(pattern.keys(), pattern.shape(), [&](const IntArray& index) {
    for (size_t axis = 0; axis < index.size(); ++axis) {
      indices[axis * pattern.size() + column] = index[axis];
    }
    return column++;
  });
  store_indices(ctx, indices, out);
}
OPWRIGHT_INSTANTIATE(sparse_indices);

template <typename T>
void sparse_crows(const Context& ctx, const Tensor& x, Tensor* out) {
  const Keys& starts = x.pattern().rows().starts;
  const int64_t rows = x.rank() < 2 ? 1 : x.dim(-2);
  Keys pointers(out->numel());
  for (int64_t i = 0; i < out->numel(); ++i) {
    const int64_t first_row = i / (rows + 1) * rows;
    pointers[i] = starts[first_row + i % (rows + 1)] - starts[first_row];
  }
  store_indices(ctx, pointers, out);
}
OPWRIGHT_INSTANTIATE(sparse_crows);

template <typename T>
void sparse_to_dense(const Context& ctx, const Tensor& x, Tensor* out) {
  densify(ctx, x, out);
}
OPWRIGHT_INSTANTIATE(sparse_to_dense);

template <typename T>
void sparse_to_sparse_coo(const Context& ctx, const Tensor& x, int64_t sparse_dim, Tensor* out) {
  *out = sparsify(ctx, x, Layout::sparse_coo, sparse_dim);
}
OPWRIGHT_INSTANTIATE(sparse_to_sparse_coo);

template <typename T>
void sparse_to_sparse_csr(const Context& ctx, const Tensor& x, Tensor* out) {
  *out = sparsify(ctx, x, Layout::sparse_csr, x.rank());
}
OPWRIGHT_INSTANTIATE(sparse_to_sparse_csr);

// Fills the output, whatever its layout and pattern, with what x holds there.
template <typename T>
void sparse_project(const Context& ctx, const Tensor& x, Tensor* out) {
  if (!out->pattern()) return densify(ctx, x, out);
  store_values(ctx, values_on(ctx, x, out->meta()), out);
}
OPWRIGHT_INSTANTIATE(sparse_project);

}  // namespace opwright::kernels
