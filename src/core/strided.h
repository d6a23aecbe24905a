// Walking strided tensors row by row, with adjacent axes merged wherever all of them allow it.
#pragma once

#include <algorithm>

#include "opwright/tensor.h"

namespace opwright::detail {

// The strides that read `tensor` as if it had `shape`: zero along broadcast axes.
IntArray broadcast_strides(const Tensor& tensor, const Shape& shape);

// Merges axes in `shape` and in each set of strides alike. Leaves at least one axis.
void merge_axes(Shape& shape, IntArray* strides, size_t count);

// Copies `count` elements, converting them. Strides count elements.
using RowCopy = void (*)(const char* source, int64_t source_stride, char* target,
                         int64_t target_stride, int64_t count);
RowCopy row_copy(DType source, DType target);
// The same, but it adds to the target, with one rounding. Throws unless both are floating.
RowCopy row_add(DType source, DType target);

// The first element. Throws if the tensor has no data.
inline char* bytes_of(const Tensor& tensor) {
  if (!tensor) throw_bad_read(undefined_tensor, DType::undefined);
  if (!impl(tensor).has_dense_data()) throw_bad_read(impl(tensor), tensor.dtype());
  return impl(tensor).data;
}

// The offset of the element at a row-major position.
inline int64_t offset_at(const Shape& shape, const IntArray& strides, int64_t position) {
  int64_t offset = 0;
  for (size_t axis = shape.size() - 1; axis > 0; --axis) {
    offset += position % shape[axis] * strides[axis];
    position /= shape[axis];
  }
  return offset + position * strides[0];
}

// Calls visit(offset, done, length) for each piece of a row among `count` positions from `begin`.
template <typename Visit>
void for_each_row(const Shape& shape, const IntArray& strides, int64_t begin, int64_t count,
                  const Visit& visit) {
  const size_t last = shape.size() - 1;
  int64_t index[kMaxRank];
  int64_t offset = 0;
  for (size_t axis = last + 1; axis-- > 0;) {
    index[axis] = begin % shape[axis];
    begin /= shape[axis];
    offset += index[axis] * strides[axis];
  }
  for (int64_t done = 0; done < count;) {
    const int64_t length = std::min(shape[last] - index[last], count - done);
    visit(offset, done, length);
    done += length;
    offset -= index[last] * strides[last];
    index[last] = 0;
    for (size_t axis = last; axis-- > 0;) {
      offset += strides[axis];
      if (++index[axis] < shape[axis]) break;
      offset -= shape[axis] * strides[axis];
      index[axis] = 0;
    }
  }
}

}  // namespace opwright::detail
