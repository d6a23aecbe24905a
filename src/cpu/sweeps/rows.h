// Copying a block between a tensor and a buffer.
#pragma once

#include "opwright/dtype.h"

namespace opwright::detail::sweeps {

// Strides count elements.
struct Rows {
  char* data;
  DType dtype;
  int64_t row_stride;
  int64_t stride;
};

// Converts as it copies.
void copy_rows(const Rows& source, const Rows& target, int64_t rows, int64_t count);
void add_rows(const Rows& source, const Rows& target, int64_t rows, int64_t count);

}  // namespace opwright::detail::sweeps
