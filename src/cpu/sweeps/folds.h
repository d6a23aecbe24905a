// The folds that need no generated code.
#pragma once

#include "opwright/detail/sweeps.h"

namespace opwright::detail::sweeps {

// For a sweep whose value is its read. `dtype` is float32 or float64, and `is_along` says
// that it folds each row.
ElementLoop plain_loop(Fold fold, DType dtype, bool is_along);

// Values that have waited in a buffer, and where they go.
struct FoldBlock {
  Fold fold;
  DType dtype;
  const char* values;
  int64_t rows;
  int64_t count;
  int64_t pitch;
  // The same as `dtype`, or float64.
  DType target_dtype;
  char* target;
  // Zero along what is folded.
  int64_t row_stride;
  int64_t column_stride;
};

void fold_block(const FoldBlock& block);

// Sets each element to what the fold gives for no values.
void fill_identity(Fold fold, DType dtype, char* target, int64_t count);

// Whether the size of one is outside these limits. That of a NaN is not.
bool has_sum_outside(DType dtype, const char* sums, int64_t count, double least, double most);

}  // namespace opwright::detail::sweeps
