// The inner loops of gathers and scatters, over elements or rows whose places are known.
#pragma once

#include "opwright/detail/strips.h"

namespace opwright::detail::sweeps {

// Where some elements, or rows, are in a tensor. An index tensor serves as it lies in memory.
struct Places {
  // In place of a position, for an element that is outside.
  static constexpr int64_t kOutside = INT64_MIN;

  static Places at_offsets(const int64_t* offsets) { return {offsets, 1ull << 63, INT64_MIN / 2}; }

  bool is_inside(int64_t i) const { return uint64_t(positions[i]) - uint64_t(lowest) < size; }
  int64_t operator[](int64_t i) const { return first + i * step + positions[i] * stride; }

  const int64_t* positions;
  uint64_t size;
  int64_t lowest = 0;
  int64_t stride = 1;
  int64_t first = 0;
  int64_t step = 0;
};

// Each place holds `width` items side by side, and those of a buffer are `pitch` apart.
struct Runs {
  int64_t count;
  int64_t width;
  int64_t pitch;
};

// What is outside reads as zero.
void gather(const char* source, int64_t item, Places places, Runs runs, char* buffer);

// Folds each run into its place, in order, and skips those outside. Sums may go to float64.
void scatter(Fold fold, const char* buffer, DType dtype, Places places, Runs runs, char* target,
             DType target_dtype);

// The most times that an index holds any one position below `size`.
int64_t most_repeats(const Tensor& index, int64_t size);

}  // namespace opwright::detail::sweeps
