#include "ops/common/axes.h"

namespace opwright::support {

uint64_t reduced_axes(int64_t rank, const IntArray& axis, bool reduce_all) {
  uint64_t mask = 0;
  for (const int64_t each : axis) {
    const uint64_t bit = uint64_t{1} << normalize_axis(each, rank);
    if (mask & bit) throw ValueError("axis ", axis, " names an axis twice");
    mask |= bit;
  }
  return axis.empty() || reduce_all ? ~uint64_t{0} : mask;
}

Shape reduced_shape(const Shape& shape, const IntArray& axis, bool keepdim, bool reduce_all) {
  const uint64_t mask = reduced_axes(shape.size(), axis, reduce_all);
  Shape result;
  for (size_t i = 0; i < shape.size(); ++i) {
    const bool reduced = (mask >> i) & 1;
    if (!reduced || keepdim) result.push_back(reduced ? 1 : shape[i]);
  }
  return result;
}

IntArray checked_permutation(int64_t rank, const IntArray& perm) {
  if (static_cast<int64_t>(perm.size()) != rank) {
    throw ValueError("perm must name each of ", rank, " axes, but is ", perm);
  }
  IntArray result;
  uint64_t seen = 0;
  for (const int64_t each : perm) {
    result.push_back(normalize_axis(each, rank, "each axis in perm"));
    const uint64_t bit = uint64_t{1} << result.back();
    if (seen & bit) throw ValueError("perm ", perm, " names an axis twice");
    seen |= bit;
  }
  return result;
}

IntArray inverse_permutation(int64_t rank, const IntArray& perm) {
  const IntArray forward = checked_permutation(rank, perm);
  IntArray inverse(forward.size());
  for (int64_t i = 0; i < rank; ++i) inverse[forward[i]] = i;
  return inverse;
}

IntArray permuted(const IntArray& values, const IntArray& perm) {
  IntArray result;
  for (const int64_t axis : checked_permutation(values.size(), perm))
    result.push_back(values[axis]);
  return result;
}

int64_t integer_of(const char* argument, Scalar value) {
  if (value.is_floating())
    throw TypeError(argument, " must be an int, but is ", value.to<double>());
  return value.to<int64_t>();
}

}  // namespace opwright::support
