#include "opwright/shape.h"

#include "opwright/meta_tensor.h"

namespace opwright {

int64_t numel_of(const Shape& shape) {
  // Leaves room to count bytes, and to add a few sizes, without overflow.
  constexpr int64_t kLimit = int64_t{1} << 56;
  if (shape.size() > kMaxRank) {
    throw ValueError("a tensor has at most ", kMaxRank, " axes, but this has ", shape.size());
  }
  int64_t product = 1;
  bool empty = false;
  for (const int64_t size : shape) {
    if (size < 0) throw ValueError("shape ", shape, " has a negative size");
    empty |= size == 0;
    // An empty tensor's other sizes count too, as its strides are their products.
    if (size > 0 && (__builtin_mul_overflow(product, size, &product) || product > kLimit)) {
      throw ValueError("shape ", shape, " is too large");
    }
  }
  return empty ? 0 : product;
}

IntArray contiguous_strides(const Shape& shape) {
  numel_of(shape);
  IntArray strides = shape;
  int64_t stride = 1;
  for (size_t i = shape.size(); i-- > 0;) {
    strides[i] = stride;
    if (shape[i] > 0) stride *= shape[i];
  }
  return strides;
}

Shape broadcast_shapes(const Shape& a, const Shape& b) {
  const Shape& shorter = a.size() < b.size() ? a : b;
  Shape result = a.size() < b.size() ? b : a;
  int64_t* tail = result.end() - shorter.size();
  for (size_t i = 0; i < shorter.size(); ++i) {
    if (tail[i] == 1) {
      tail[i] = shorter[i];
    } else if (shorter[i] != 1 && shorter[i] != tail[i]) {
      throw ValueError("shapes ", a, " and ", b, " cannot be broadcast together");
    }
  }
  return result;
}

bool broadcasts_to(const Shape& from, const Shape& to) {
  if (from.size() > to.size()) return false;
  const int64_t* tail = to.end() - from.size();
  for (size_t i = 0; i < from.size(); ++i) {
    if (from[i] != 1 && from[i] != tail[i]) return false;
  }
  return true;
}

int64_t normalize_axis(int64_t axis, int64_t rank, const char* argument) {
  const int64_t count = rank > 0 ? rank : 1;
  if (axis < -count || axis >= count) {
    throw IndexError(argument, " must be in [", -count, ", ", count - 1, "] for ", rank,
                     rank == 1 ? " axis" : " axes", ", but is ", axis);
  }
  return axis < 0 ? axis + count : axis;
}

AxisSplit split_at_axis(const Shape& shape, int64_t axis) {
  const auto rank = static_cast<int64_t>(shape.size());
  axis = normalize_axis(axis, rank);
  AxisSplit split{1, 1, 1};
  for (int64_t i = 0; i < rank; ++i) {
    (i < axis ? split.outer : i == axis ? split.size : split.inner) *= shape[i];
  }
  return split;
}

int64_t MetaTensor::dim(int64_t axis) const {
  if (shape_.empty()) throw IndexError("a 0-d tensor has no axis ", axis);
  return shape_[normalize_axis(axis, rank())];
}

void expect_shape(const char* argument, const MetaTensor& tensor, const Shape& shape) {
  if (tensor.shape() == shape) return;
  throw ValueError(argument, " must have shape ", shape, ", but has ", tensor.shape());
}

void expect_floating(const char* argument, const MetaTensor& tensor) {
  if (is_floating(tensor.dtype())) return;
  throw TypeError(argument, " must have a floating dtype, but has ", tensor.dtype());
}

void expect_indices(const char* argument, const MetaTensor& tensor) {
  if (tensor.dtype() == DType::int32 || tensor.dtype() == DType::int64) return;
  throw TypeError(argument, " must be int32 or int64, but is ", tensor.dtype());
}

}  // namespace opwright
