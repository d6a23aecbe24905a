// Checking, reading and writing the indices and values that a sparse tensor is made of.
// An infer_meta function may be given a dense tensor where a sparse one belongs. The call then
// fails on its layouts, with a message that lists those that exist, so these leave that mistake
// alone.
#pragma once

#include "ops/common/op.h"
#include "ops/common/sparse.h"

namespace opwright::support {

inline void expect_index_array(const char* name, In indices, int64_t rank) {
  expect_indices(name, indices);
  if (indices.rank() == rank) return;
  throw ValueError(name, " must be ", rank, "-d, but has shape ", indices.shape());
}

// The shape of `count` blocks of a tensor with this many sparse axes.
inline Shape blocks_of(const Shape& shape, int64_t sparse_rank, int64_t count) {
  if (sparse_rank > static_cast<int64_t>(shape.size())) {
    throw ValueError("there are indices for ", sparse_rank, " axes, but the shape is ", shape);
  }
  Shape blocks{count};
  blocks.append(shape.begin() + sparse_rank, shape.end());
  return blocks;
}

inline void expect_blocks(In values, int64_t count) {
  if (values.rank() > 0 && values.dim(0) == count) return;
  throw ValueError("values must have ", count, " rows, one for each position, but has shape ",
                   values.shape());
}

inline int64_t pointer_count(const Shape& shape) {
  numel_of(shape);
  if (shape.size() < 2) return 2;
  const int64_t matrices = numel_of(Shape(shape.begin(), shape.end() - 2));
  return numel_of({matrices, shape.end()[-2] + 1});
}

inline void expect_matrices(const Shape& shape) {
  if (shape.size() < 2) throw ValueError("CSR needs at least two axes, but the shape is ", shape);
}

inline Keys read_all(const Context& ctx, const Tensor& indices) {
  const Tensor wide = ctx.contiguous(indices, DType::int64);
  return Keys(wide.data<int64_t>(), wide.data<int64_t>() + wide.numel());
}

inline int64_t checked_index(const char* name, int64_t index, int64_t size) {
  if (index >= 0 && index < size) return index;
  throw IndexError(name, " must hold values in [0, ", size, "), but holds ", index);
}

// `indices` has one row for each axis of `shape`.
inline Keys keys_from_indices(const char* name, const Keys& indices, const Shape& shape,
                              int64_t count) {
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

inline Shape leading(const Shape& shape, int64_t rank) {
  return Shape(shape.begin(), shape.begin() + rank);
}

inline void store_indices(const Context& ctx, const Keys& indices, Tensor* out) {
  ctx.copy(Tensor::from_values(out->shape(), indices), out);
}

}  // namespace opwright::support
