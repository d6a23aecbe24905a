// Where the windows of a convolution or a pooling lie on a batch of images. Reading the attributes
// checks them, for infer_meta functions, kernels and rules alike.
#pragma once

#include <algorithm>
#include <string>

#include "opwright/errors.h"

namespace opwright::support {

// The shape of a batch of images, in either data format.
struct Images {
  int64_t batch;
  int64_t channels;
  int64_t height;
  int64_t width;
  bool channels_last;

  Shape shape() const;
};
Images read_images(const char* argument, const Shape& shape, const std::string& data_format);

// The positions [begin, end).
struct Span {
  int64_t begin;
  int64_t end;

  int64_t size() const { return end - begin; }
};

// For a >= 0 and b > 0.
inline int64_t divide_up(int64_t a, int64_t b) { return (a + b - 1) / b; }

// One of the parts of this length that cover [0, size). The last may be shorter.
inline Span part_at(int64_t index, int64_t length, int64_t size) {
  return {index * length, std::min((index + 1) * length, size)};
}

// The windows along one axis.
struct Windows {
  int64_t input = 0;  // the size of the axis, without padding
  int64_t kernel = 1;
  int64_t stride = 1;
  int64_t dilation = 1;
  int64_t pad_before = 0;
  int64_t pad_after = 0;
  int64_t count = 0;
  // Whether they instead divide the axis as evenly as they can.
  bool adaptive = false;

  // Where a window's tap lies. In the padding, that is outside [0, input).
  int64_t position(int64_t window, int64_t tap) const {
    return window * stride + tap * dilation - pad_before;
  }
  // The windows in which that tap lies on the input.
  Span windows_inside(int64_t tap) const;
  // What an undilated window covers: with its padding, and of the input alone.
  Span padded_span(int64_t window) const;
  Span span(int64_t window) const;
};

// A volume is seen as an image whose layers lie one below the other. An image has one layer.
struct Sliding {
  int64_t taps() const { return layers.kernel * rows.kernel * columns.kernel; }

  Images in;
  Images out;
  Windows layers = {1, 1, 1, 1, 0, 0, 1};
  Windows rows;
  Windows columns;
};

// `axes` is 2 for images, and 3 for volumes.
Sliding read_convolution(size_t axes, const Shape& input, const Shape& filter,
                         const IntArray& strides, const IntArray& paddings,
                         const std::string& padding_algorithm, const IntArray& dilations,
                         int groups, const std::string& data_format);

// The output has a channel for each tap of each channel of x.
Sliding read_unfolding(const Shape& x, const IntArray& kernel_sizes, const IntArray& strides,
                       const IntArray& paddings, const IntArray& dilations);

enum class Pooled { largest, mean_of_input, mean_with_padding, sum };

struct Pooling : Sliding {
  Pooled result;
};

Pooling read_pooling(const Shape& x, const IntArray& kernel_size, const IntArray& strides,
                     const IntArray& paddings, bool ceil_mode, bool exclusive,
                     const std::string& data_format, const std::string& pooling_type,
                     bool global_pooling, bool adaptive, const std::string& padding_algorithm);

Pooling read_indexed_pooling(const Shape& x, const IntArray& kernel_size, const IntArray& strides,
                             const IntArray& paddings, bool global_pooling, bool adaptive,
                             bool ceil_mode);

}  // namespace opwright::support
