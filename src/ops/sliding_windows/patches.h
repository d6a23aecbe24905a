// im2col and its adjoint: the patches that a convolution reads, as a matrix with a row for each
// channel and tap, and a column for each output position.
#pragma once

#include <algorithm>
#include <vector>

#include "ops/sliding_windows/sliding.h"
#include "opwright/kernel.h"

namespace opwright::support {

// Works on `channels` contiguous planes, and on a band of the output's rows at a time.
template <typename T>
class Patches {
 public:
  Patches(const Sliding& sliding, int64_t channels)
      : rows_(sliding.rows), columns_(sliding.columns), channels_(channels) {
    for (int64_t tap = 0; tap < columns_.kernel; ++tap) {
      inside_.push_back(columns_.windows_inside(tap));
    }
  }

  // Whether the planes are that matrix already.
  bool are_the_input() const {
    const auto is_identity = [](const Windows& windows) {
      return windows.kernel == 1 && windows.stride == 1 && windows.count == windows.input;
    };
    return is_identity(rows_) && is_identity(columns_);
  }

  void gather(const T* planes, Span band, T* matrix) const {
    if (rows_.pad_before + rows_.pad_after + columns_.pad_before + columns_.pad_after > 0) {
      std::fill_n(matrix, channels_ * rows_.kernel * columns_.kernel * band.size() * columns_.count,
                  0);
    }
    for_each_pair(band, [=](int64_t pixel, int64_t entry) { matrix[entry] = planes[pixel]; });
  }

  void add_back(const T* matrix, Span band, T* planes) const {
    for_each_pair(band, [=](int64_t pixel, int64_t entry) { planes[pixel] += matrix[entry]; });
  }

 private:
  // Calls visit(pixel, entry) for each entry of the matrix that is not padding.
  template <typename Visit>
  void for_each_pair(Span band, Visit visit) const {
    // The common strides are constants, so that their loops vectorise.
    if (columns_.stride == 1) return walk(band, std::integral_constant<int64_t, 1>(), visit);
    if (columns_.stride == 2) return walk(band, std::integral_constant<int64_t, 2>(), visit);
    walk(band, columns_.stride, visit);
  }

  template <typename Stride, typename Visit>
  void walk(Span band, Stride stride, Visit visit) const {
    vectorized(
        [=, rows = rows_, columns = columns_, channels = channels_, inside = inside_.data()] {
          int64_t line = 0;
          for (int64_t channel = 0; channel < channels; ++channel) {
            for (int64_t row_tap = 0; row_tap < rows.kernel; ++row_tap) {
              for (int64_t tap = 0; tap < columns.kernel; ++tap) {
                const Span run = inside[tap];
                for (int64_t row = band.begin; row < band.end; ++row, line += columns.count) {
                  const int64_t y = rows.position(row, row_tap);
                  if (y < 0 || y >= rows.input) continue;
                  const int64_t first =
                      (channel * rows.input + y) * columns.input + columns.position(0, tap);
                  OPWRIGHT_INDEPENDENT
                  for (int64_t i = run.begin; i < run.end; ++i) visit(first + i * stride, line + i);
                }
              }
            }
          }
        });
  }

  Windows rows_;
  Windows columns_;
  int64_t channels_;
  std::vector<Span> inside_;  // for each column of taps
};

}  // namespace opwright::support
