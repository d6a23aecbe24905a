#include "ops/sliding_windows/sliding.h"

#include <algorithm>

namespace opwright::support {
namespace {

// As large as an axis can be. A sum of a few such numbers cannot overflow.
constexpr int64_t kLimit = int64_t{1} << 56;

void expect_range(const char* argument, const IntArray& values, int64_t least) {
  for (const int64_t value : values) {
    if (value < least) throw ValueError(argument, " must be at least ", least, ", but is ", values);
    if (value > kLimit) throw ValueError(argument, " ", values, " is too large");
  }
}

const char* names_of(size_t axes) { return axes == 2 ? "height, width" : "depth, height, width"; }

void expect_sizes(const char* argument, const IntArray& values, int64_t least, size_t axes = 2) {
  if (values.size() != axes) {
    throw ValueError(argument, " must be [", names_of(axes), "], but is ", values);
  }
  expect_range(argument, values, least);
}

// The distance from a window's first tap to just past its last.
int64_t reach_of(const Windows& windows) {
  int64_t reach;
  if (__builtin_mul_overflow(windows.kernel - 1, windows.dilation, &reach) || reach > kLimit) {
    throw ValueError("a kernel of ", windows.kernel, " with dilations of ", windows.dilation,
                     " is too large");
  }
  return reach + 1;
}

void set_padding(Windows& windows, size_t axis, const IntArray& paddings,
                 const std::string& algorithm, size_t axes = 2) {
  if (algorithm == "EXPLICIT") {
    if (paddings.size() != axes && paddings.size() != 2 * axes) {
      throw ValueError("paddings must be [", names_of(axes), "] or [",
                       axes == 2 ? "" : "front, back, ", "top, bottom, left, right], but is ",
                       paddings);
    }
    expect_range("paddings", paddings, 0);
    windows.pad_before = paddings[paddings.size() == axes ? axis : 2 * axis];
    windows.pad_after = paddings[paddings.size() == axes ? axis : 2 * axis + 1];
  } else if (algorithm == "SAME") {
    if (windows.input == 0) return;
    const int64_t last_start = (windows.input - 1) / windows.stride * windows.stride;
    const int64_t missing = std::max<int64_t>(last_start + reach_of(windows) - windows.input, 0);
    windows.pad_before = missing / 2;
    windows.pad_after = missing - missing / 2;
  } else if (algorithm != "VALID") {
    throw ValueError("padding_algorithm must be 'EXPLICIT', 'SAME' or 'VALID', but is '", algorithm,
                     "'");
  }
}

void set_count(Windows& windows, const char* axis, bool ceil_mode) {
  const int64_t padded = windows.pad_before + windows.input + windows.pad_after;
  const int64_t slack = padded - reach_of(windows);
  windows.count = slack < 0 ? 0 : slack / windows.stride + 1;
  // ceil_mode adds a window that hangs over the end, unless it would start beyond the input.
  if (ceil_mode && slack > -windows.stride && slack % windows.stride != 0 &&
      windows.position(windows.count, 0) < windows.input) {
    ++windows.count;
  }
  if (windows.count == 0 && windows.input > 0) {
    throw ValueError("the kernel spans a ", axis, " of ", reach_of(windows),
                     ", but the input has only ", padded, ", padding included");
  }
}

void expect_input_in_each(const Windows& windows, const char* axis) {
  if (windows.count == 0) return;
  if (windows.span(0).size() > 0 && windows.span(windows.count - 1).size() > 0) return;
  throw ValueError("each window must hold an element of x, but some hold none for a ", axis, " of ",
                   windows.input, " with kernel_size ", windows.kernel, " and paddings ",
                   IntArray{windows.pad_before, windows.pad_after});
}

void set_output(Sliding& sliding, int64_t channels) {
  const int64_t height = numel_of({sliding.layers.count, sliding.rows.count});
  sliding.out = {sliding.in.batch, channels, height, sliding.columns.count,
                 sliding.in.channels_last};
  numel_of(sliding.out.shape());
}

constexpr const char* kAxisNames[] = {"height", "width"};

void set_windows(Sliding& sliding, const Shape& input, const IntArray& kernel,
                 const IntArray& strides, const IntArray& paddings,
                 const std::string& padding_algorithm, const IntArray& dilations) {
  const size_t axes = kernel.size();
  expect_sizes("strides", strides, 1, axes);
  expect_sizes("dilations", dilations, 1, axes);
  for (size_t axis = 0; axis < axes; ++axis) {
    const size_t from_end = axes - axis;
    Windows& windows = from_end == 3   ? sliding.layers
                       : from_end == 2 ? sliding.rows
                                       : sliding.columns;
    windows.input = input[axis + (sliding.in.channels_last ? 1 : 2)];
    windows.kernel = kernel[axis];
    windows.stride = strides[axis];
    windows.dilation = dilations[axis];
    set_padding(windows, axis, paddings, padding_algorithm, axes);
    set_count(windows, from_end == 3 ? "depth" : kAxisNames[2 - from_end], false);
  }
}

Images read_volumes(const char* argument, const Shape& shape, const std::string& data_format) {
  if (data_format != "NCDHW" && data_format != "NDHWC") {
    throw ValueError("data_format must be 'NCDHW' or 'NDHWC', but is '", data_format, "'");
  }
  if (shape.size() != 5) {
    throw ValueError(argument, " must have the 5 axes ", data_format, ", but has shape ", shape);
  }
  if (data_format == "NDHWC") return {shape[0], shape[4], shape[1] * shape[2], shape[3], true};
  return {shape[0], shape[1], shape[2] * shape[3], shape[4], false};
}

}  // namespace

Shape Images::shape() const {
  return channels_last ? Shape{batch, height, width, channels}
                       : Shape{batch, channels, height, width};
}

Images read_images(const char* argument, const Shape& shape, const std::string& data_format) {
  if (data_format != "NCHW" && data_format != "NHWC") {
    throw ValueError("data_format must be 'NCHW' or 'NHWC', but is '", data_format, "'");
  }
  if (shape.size() != 4) {
    throw ValueError(argument, " must have the 4 axes ", data_format, ", but has shape ", shape);
  }
  if (data_format == "NHWC") return {shape[0], shape[3], shape[1], shape[2], true};
  return {shape[0], shape[1], shape[2], shape[3], false};
}

Span Windows::windows_inside(int64_t tap) const {
  const auto first_at = [&](int64_t target) {
    return std::min(divide_up(std::max<int64_t>(target - position(0, tap), 0), stride), count);
  };
  return {first_at(0), first_at(input)};
}

Span Windows::padded_span(int64_t window) const {
  if (adaptive) {
    __extension__ using Wide = __int128;
    return {static_cast<int64_t>(Wide{window} * input / count),
            static_cast<int64_t>((Wide{window + 1} * input + count - 1) / count)};
  }
  const int64_t begin = position(window, 0);
  return {begin, std::min(begin + kernel, input + pad_after)};
}

Span Windows::span(int64_t window) const {
  const Span padded = padded_span(window);
  return {std::clamp<int64_t>(padded.begin, 0, input), std::clamp<int64_t>(padded.end, 0, input)};
}

Sliding read_convolution(size_t axes, const Shape& input, const Shape& filter,
                         const IntArray& strides, const IntArray& paddings,
                         const std::string& padding_algorithm, const IntArray& dilations,
                         int groups, const std::string& data_format) {
  Sliding sliding;
  sliding.in = (axes == 2 ? read_images : read_volumes)("input", input, data_format);
  if (filter.size() != axes + 2 || std::count(filter.begin() + 2, filter.end(), 0) > 0) {
    throw ValueError("filter must be [out channels, in channels / groups, ", names_of(axes),
                     "], with at least one tap, but has shape ", filter);
  }
  const int64_t channels = sliding.in.channels;
  if (groups < 1 || channels % groups != 0 || filter[0] % groups != 0) {
    throw ValueError("groups must be positive and divide both the ", channels,
                     " channels of input and the ", filter[0], " filters, but is ", groups);
  }
  if (filter[1] != channels / groups) {
    throw ValueError("filter must have ", channels / groups, " channels on axis 1, as input has ",
                     channels, " and groups is ", groups, ", but has shape ", filter);
  }
  set_windows(sliding, input, Shape(filter.begin() + 2, filter.end()), strides, paddings,
              padding_algorithm, dilations);
  set_output(sliding, filter[0]);
  return sliding;
}

Sliding read_unfolding(const Shape& x, const IntArray& kernel_sizes, const IntArray& strides,
                       const IntArray& paddings, const IntArray& dilations) {
  Sliding sliding;
  sliding.in = read_images("x", x, "NCHW");
  expect_sizes("kernel_sizes", kernel_sizes, 1);
  if (paddings.size() != 2 && paddings.size() != 4) {
    throw ValueError("paddings must be [height, width] or [top, left, bottom, right], but is ",
                     paddings);
  }
  expect_range("paddings", paddings, 0);
  IntArray sides = paddings;
  if (sides.size() == 4) std::swap(sides[1], sides[2]);
  set_windows(sliding, x, kernel_sizes, strides, sides, "EXPLICIT", dilations);
  set_output(sliding, numel_of({x[1], kernel_sizes[0], kernel_sizes[1]}));
  return sliding;
}

Pooling read_pooling(const Shape& x, const IntArray& kernel_size, const IntArray& strides,
                     const IntArray& paddings, bool ceil_mode, bool exclusive,
                     const std::string& data_format, const std::string& pooling_type,
                     bool global_pooling, bool adaptive, const std::string& padding_algorithm) {
  if (pooling_type != "max" && pooling_type != "avg" && pooling_type != "sum") {
    throw ValueError("pooling_type must be 'max', 'avg' or 'sum', but is '", pooling_type, "'");
  }
  const bool slides = !global_pooling && !adaptive;
  Pooling pooling;
  pooling.in = read_images("x", x, data_format);
  pooling.result = pooling_type == "max"   ? Pooled::largest
                   : pooling_type == "sum" ? Pooled::sum
                   : exclusive || !slides  ? Pooled::mean_of_input
                                           : Pooled::mean_with_padding;
  if (!global_pooling) expect_sizes("kernel_size", kernel_size, adaptive ? 0 : 1);
  if (slides) expect_sizes("strides", strides, 1);
  for (const size_t axis : {0, 1}) {
    Windows& windows = axis == 0 ? pooling.rows : pooling.columns;
    windows.input = axis == 0 ? pooling.in.height : pooling.in.width;
    windows.kernel = global_pooling ? 1 : kernel_size[axis];
    if (slides) {
      windows.stride = strides[axis];
      set_padding(windows, axis, paddings, padding_algorithm);
      set_count(windows, kAxisNames[axis], ceil_mode);
    } else {
      windows.adaptive = true;
      windows.count = windows.kernel;
    }
    if (pooling.result == Pooled::largest || pooling.result == Pooled::mean_of_input)
      expect_input_in_each(windows, kAxisNames[axis]);
  }
  set_output(pooling, pooling.in.channels);
  return pooling;
}

Pooling read_indexed_pooling(const Shape& x, const IntArray& kernel_size, const IntArray& strides,
                             const IntArray& paddings, bool global_pooling, bool adaptive,
                             bool ceil_mode) {
  return read_pooling(x, kernel_size, strides, paddings, ceil_mode, true, "NCHW", "max",
                      global_pooling, adaptive, "EXPLICIT");
}

}  // namespace opwright::support
