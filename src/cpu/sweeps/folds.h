// Folding a block of values into the result of a sum, a maximum or a minimum.
#pragma once

#include "opwright/detail/sweeps.h"

namespace opwright::detail {

struct FoldBlock {
  Fold fold;
  // The target holds nothing yet.
  bool is_first;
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

// A NaN wins. Returns whether a sum of float32 went beyond kLargestSafeSum.
bool fold_block(const FoldBlock& block);

// Sets each element to what the fold gives for no values.
void fill_identity(Fold fold, DType dtype, char* target, int64_t count);

}  // namespace opwright::detail
