#include "ops/common/picks.h"

namespace opwright::support {
namespace {

int64_t checked_index(const char* argument, int64_t index, int64_t size, int64_t axis) {
  if (index < -size || index >= size) {
    throw IndexError(argument, " holds ", index, ", which is out of range for axis ", axis,
                     " of size ", size);
  }
  return index < 0 ? index + size : index;
}

}  // namespace

Picks picks_along(const Context& ctx, const Shape& shape, const Tensor& index, int64_t axis) {
  Picks picks{split_at_axis(shape, axis), ctx.empty(index.shape(), DType::int64)};
  ctx.copy(index, &picks.rows);
  int64_t* rows = picks.rows.data<int64_t>();
  for (int64_t k = 0, count = index.numel(); k < count; ++k) {
    rows[k] = checked_index("index", rows[k], picks.whole.size, axis);
  }
  return picks;
}

Picks picks_at_coordinates(const Context& ctx, const Shape& shape, const Tensor& index) {
  const int64_t depth = index.dim(-1);
  const int64_t size = numel_of(Shape(shape.begin(), shape.begin() + depth));
  const int64_t inner = numel_of(Shape(shape.begin() + depth, shape.end()));
  // With no coordinates to check and nothing to move, the count of rows is bounded by no data.
  const bool is_idle = depth == 0 && inner == 0;
  const int64_t count =
      is_idle ? 0 : numel_of(Shape(index.shape().begin(), index.shape().end() - 1));
  Picks picks{{1, size, inner}, ctx.empty({count}, DType::int64)};
  const Tensor wide = ctx.contiguous(index, DType::int64);
  const int64_t* coordinates = wide.data<int64_t>();
  int64_t* rows = picks.rows.data<int64_t>();
  for (int64_t k = 0; k < count; ++k) {
    int64_t row = 0;
    for (int64_t axis = 0; axis < depth; ++axis) {
      row = row * shape[axis] + checked_index("index", *coordinates++, shape[axis], axis);
    }
    rows[k] = row;
  }
  return picks;
}

Picks picks_by_element(const Context& ctx, const Shape& shape, const Tensor& indices, int64_t axis,
                       const char* argument) {
  Picks picks{{1, numel_of(shape), 1}, ctx.empty(indices.shape(), DType::int64)};
  if (indices.numel() == 0) return picks;
  ctx.copy(indices, &picks.rows);
  int64_t* rows = picks.rows.data<int64_t>();
  const Shape sizes = shape.empty() ? Shape{1} : indices.shape();
  const int64_t along = normalize_axis(axis, shape.size());
  const int64_t size = shape.empty() ? 1 : shape[along];
  // Along `axis` the index gives the position, and along the others the element's own place does.
  IntArray strides = shape.empty() ? IntArray{1} : contiguous_strides(shape);
  const int64_t index_stride = std::exchange(strides[along], 0);
  const int64_t width = sizes.back();
  const int64_t column_stride = strides.back();
  parallel_for(indices.numel() / width, grain_for(width), [&](int64_t begin, int64_t end) {
    for (int64_t line = begin; line < end; ++line) {
      int64_t base = 0;
      int64_t rest = line;
      for (size_t i = sizes.size() - 1; i-- > 0; rest /= sizes[i])
        base += rest % sizes[i] * strides[i];
      int64_t* each = rows + line * width;
      for (int64_t k = 0; k < width; ++k) {
        const int64_t position = checked_index(argument, each[k], size, along);
        each[k] = base + k * column_stride + position * index_stride;
      }
    }
  });
  return picks;
}

}  // namespace opwright::support
