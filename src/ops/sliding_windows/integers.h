// Convolution and max pooling of integers, one window at a time. They are exact, and sums wrap.
#pragma once

#include "ops/sliding_windows/links.h"
#include "opwright/kernel.h"

namespace opwright::support {

// Where an element lies in contiguous images. A pixel is counted through its whole plane or volume.
inline int64_t element_of(const Images& images, int64_t image, int64_t channel, int64_t pixel) {
  const int64_t pixels = images.height * images.width;
  return images.channels_last ? (image * pixels + pixel) * images.channels + channel
                              : (image * images.channels + channel) * pixels + pixel;
}

// Calls visit(image, channel, pixel) for each element of the output. `work` is what one costs.
template <typename Visit>
void for_each_window(const Images& out, int64_t work, const Visit& visit) {
  const int64_t pixels = out.height * out.width;
  parallel_for(out.batch * out.channels * pixels, grain_for(work), [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      visit(i / pixels / out.channels, i / pixels % out.channels, i % pixels);
    }
  });
}

template <typename T>
void convolve_integers(const Sliding& sliding, int64_t groups, const T* input, const T* filter,
                       T* out) {
  const AxisLinks layers(sliding.layers, Direction::forward),
      rows(sliding.rows, Direction::forward), columns(sliding.columns, Direction::forward);
  const int64_t taps = sliding.taps(), channels = sliding.in.channels / groups;
  const auto convolve = [&](int64_t image, int64_t out_channel, int64_t window) {
    const int64_t first = out_channel / (sliding.out.channels / groups) * channels;
    const int64_t line = window / columns.targets;
    uint64_t sum = 0;
    for (int64_t tap = 0; tap < taps; ++tap) {
      const int64_t z = layers.source(line / rows.targets, tap / columns.taps / rows.taps);
      const int64_t y = rows.source(line % rows.targets, tap / columns.taps % rows.taps);
      const int64_t x = columns.source(window % columns.targets, tap % columns.taps);
      if (z < 0 || y < 0 || x < 0) continue;
      const int64_t pixel = (z * rows.sources + y) * columns.sources + x;
      for (int64_t channel = 0; channel < channels; ++channel) {
        sum += uint64_t(input[element_of(sliding.in, image, first + channel, pixel)]) *
               uint64_t(filter[(out_channel * channels + channel) * taps + tap]);
      }
    }
    out[element_of(sliding.out, image, out_channel, window)] = T(sum);
  };
  for_each_window(sliding.out, taps * channels, convolve);
}

// The first of ties wins. `mask`, unless it is null, gets its position in its plane.
template <typename T>
void take_largest_integers(const Sliding& sliding, const T* x, T* out, int32_t* mask) {
  const auto search = [&](int64_t image, int64_t channel, int64_t window) {
    const Span rows = sliding.rows.span(window / sliding.out.width);
    const Span columns = sliding.columns.span(window % sliding.out.width);
    const auto at = [&](int64_t pixel) { return x[element_of(sliding.in, image, channel, pixel)]; };
    int64_t winner = rows.begin * sliding.in.width + columns.begin;
    for (int64_t row = rows.begin; row < rows.end; ++row) {
      for (int64_t column = columns.begin; column < columns.end; ++column) {
        const int64_t pixel = row * sliding.in.width + column;
        if (at(pixel) > at(winner)) winner = pixel;
      }
    }
    const int64_t element = element_of(sliding.out, image, channel, window);
    out[element] = at(winner);
    if (mask) mask[element] = winner;
  };
  for_each_window(sliding.out, sliding.rows.span(0).size() * sliding.columns.span(0).size(),
                  search);
}

}  // namespace opwright::support
