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
      : layers_(sliding.layers),
        rows_(sliding.rows),
        columns_(sliding.columns),
        channels_(channels) {
    for (int64_t tap = 0; tap < columns_.kernel; ++tap) {
      inside_.push_back(columns_.windows_inside(tap));
    }
    // Short rows would leave vectors idle. If the output's are as long as the input's, a tap's rows
    // are a single run in both.
    if (rows_.stride == 1 && columns_.stride == 1 && columns_.count == columns_.input &&
        columns_.count < kLongRow) {
      columns_of_.resize(rows_.count * columns_.count);
      for (size_t i = 0; i < columns_of_.size(); ++i) columns_of_[i] = i % columns_.count;
    }
  }

  // Whether the planes are that matrix already.
  bool are_the_input() const {
    const auto is_identity = [](const Windows& windows) {
      return windows.kernel == 1 && windows.stride == 1 && windows.count == windows.input;
    };
    return is_identity(layers_) && is_identity(rows_) && is_identity(columns_);
  }

  void gather(const T* planes, Span band, T* matrix) const {
    const auto is_padded = [](const Windows& each) { return each.pad_before + each.pad_after > 0; };
    if (is_padded(layers_) || is_padded(rows_) || is_padded(columns_)) {
      const int64_t taps = layers_.kernel * rows_.kernel * columns_.kernel;
      std::fill_n(matrix, channels_ * taps * band.size() * columns_.count, 0);
    }
    for_each_pair(band, [=](int64_t pixel, int64_t entry, bool is_real) {
      const T value = planes[pixel];
      matrix[entry] = is_real ? value : 0;
    });
  }

  void add_back(const T* matrix, Span band, T* planes) const {
    for_each_pair(band, [=](int64_t pixel, int64_t entry, bool is_real) {
      const T value = matrix[entry];
      planes[pixel] += is_real ? value : 0;
    });
  }

 private:
  static constexpr int64_t kLongRow = 128;

  // Calls visit(pixel, entry, true) for each entry of the matrix that is not padding. Some that are
  // may be visited too, with false and any pixel.
  template <typename Visit>
  void for_each_pair(Span band, Visit visit) const {
    const int64_t width = columns_.count, height = rows_.count;
    const int64_t taps = layers_.kernel * rows_.kernel * columns_.kernel;
    for (int64_t layer = band.begin / height; layer * height < band.end; ++layer) {
      const Span own = {band.begin - layer * height, band.end - layer * height};
      for (int64_t row_tap = 0; row_tap < rows_.kernel; ++row_tap) {
        const Span all = rows_.windows_inside(row_tap);
        const Span down = {std::max(all.begin, own.begin), std::min(all.end, own.end)};
        for (int64_t layer_tap = 0; layer_tap < layers_.kernel && down.size() > 0; ++layer_tap) {
          const int64_t z = layers_.position(layer, layer_tap);
          if (z < 0 || z >= layers_.input) continue;
          const int64_t line = z * rows_.input + rows_.position(down.begin, row_tap);
          for (int64_t tap = 0; tap < columns_.kernel; ++tap) {
            const int64_t matrix_row = (layer_tap * rows_.kernel + row_tap) * columns_.kernel + tap;
            walk({line * columns_.input + columns_.position(0, tap),
                  (matrix_row * band.size() + down.begin - own.begin) * width,
                  taps * band.size() * width, down.size(), inside_[tap]},
                 visit);
          }
        }
      }
    }
  }

  // What one tap reads for some rows of one layer of the output.
  struct Rectangle {
    int64_t pixel, entry;  // at column 0 of its first row, in the first channel
    int64_t entries_per_channel;
    int64_t rows;
    Span columns;
  };

  template <typename Visit>
  void walk(Rectangle area, Visit visit) const {
    if (area.columns.size() <= 0) return;
    vectorized([=, channels = channels_, width = columns_.count, stride = columns_.stride,
                pixels = layers_.input * rows_.input * columns_.input,
                row_step = rows_.stride * columns_.input,
                column = columns_of_.empty() ? nullptr : columns_of_.data()] {
      const auto by_rows = [&](auto step) {
        for (int64_t channel = 0; channel < channels; ++channel) {
          for (int64_t row = 0; row < area.rows; ++row) {
            const int64_t pixel = area.pixel + channel * pixels + row * row_step;
            const int64_t entry = area.entry + channel * area.entries_per_channel + row * width;
            OPWRIGHT_INDEPENDENT
            for (int64_t i = area.columns.begin; i < area.columns.end; ++i)
              visit(pixel + i * step, entry + i, true);
          }
        }
      };
      // The common strides are constants, so that their loops vectorise.
      if (stride == 2) return by_rows(std::integral_constant<int64_t, 2>());
      if (stride != 1) return by_rows(stride);
      if (!column) return by_rows(std::integral_constant<int64_t, 1>());
      const int32_t left = area.columns.begin, right = area.columns.end;
      const int64_t end = (area.rows - 1) * width + right;
      for (int64_t channel = 0; channel < channels; ++channel) {
        const int64_t pixel = area.pixel + channel * pixels;
        const int64_t entry = area.entry + channel * area.entries_per_channel;
        OPWRIGHT_INDEPENDENT
        for (int64_t i = left; i < end; ++i)
          visit(pixel + i, entry + i, (column[i] >= left) & (column[i] < right));
      }
    });
  }

  Windows layers_;
  Windows rows_;
  Windows columns_;
  int64_t channels_;
  std::vector<Span> inside_;         // for each column of taps
  std::vector<int32_t> columns_of_;  // each position in such a run; else empty
};

}  // namespace opwright::support
