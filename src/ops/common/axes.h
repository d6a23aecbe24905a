// Reading axis attributes, for the standard ops' infer_meta functions, kernels and rules alike.
#pragma once

#include "opwright/errors.h"
#include "opwright/scalar.h"

namespace opwright::support {

// One bit for each axis that is reduced: all of them if the list is empty. Throws for a repeat.
uint64_t reduced_axes(int64_t rank, const IntArray& axis, bool reduce_all = false);
// The shape after a reduction.
Shape reduced_shape(const Shape& shape, const IntArray& axis, bool keepdim,
                    bool reduce_all = false);
// The dtype of a sum of x, if `asked` leaves it open.
inline DType sum_dtype(DType x, DType asked = DType::undefined) {
  return asked != DType::undefined ? asked : is_floating(x) ? x : DType::int64;
}

// `perm` with no negative entries. Throws unless it names each axis once.
IntArray checked_permutation(int64_t rank, const IntArray& perm);
IntArray inverse_permutation(int64_t rank, const IntArray& perm);
IntArray permuted(const IntArray& values, const IntArray& perm);

// Throws TypeError for a float.
int64_t integer_of(const char* argument, Scalar value);

// The shape of x as a matrix, one of whose axes is its first (if `transposed`) or its last.
inline Shape as_matrix(const Shape& x, bool transposed) {
  if (transposed) return {x[0], numel_of(Shape(x.begin() + 1, x.end()))};
  return {numel_of(Shape(x.begin(), x.end() - 1)), x.back()};
}

}  // namespace opwright::support
