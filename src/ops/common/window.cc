#include "ops/common/window.h"

#include <algorithm>

namespace opwright::support {
namespace {

// Unlike normalize_axis, refuses every axis of a 0-d tensor.
int64_t existing_axis(int64_t axis, const Shape& shape, const char* argument) {
  if (shape.empty()) throw IndexError(argument, " is ", axis, ", but a 0-d tensor has no axes");
  return normalize_axis(axis, shape.size(), argument);
}

uint64_t dropped_axes(const Shape& shape, const IntArray& dropped) {
  uint64_t mask = 0;
  for (const int64_t axis : dropped) {
    mask |= uint64_t{1} << existing_axis(axis, shape, "an axis to decrease");
  }
  return mask;
}

}  // namespace

Tensor Window::of(const Tensor& tensor) const {
  IntArray strides = tensor.strides();
  int64_t offset = 0;
  for (size_t i = 0; i < strides.size(); ++i) {
    offset += starts[i] * strides[i];
    strides[i] *= steps[i];
  }
  return tensor.as_strided(sizes, strides, offset);
}

Window sliced(const Shape& shape, const IntArray& axes, const IntArray& starts,
              const IntArray& ends, const IntArray& steps, const IntArray& dropped) {
  if (starts.size() != axes.size() || ends.size() != axes.size()) {
    throw ValueError("starts ", starts, " and ends ", ends, " must each be as long as axes ", axes);
  }
  if (steps.size() != axes.size()) {
    throw ValueError("the steps ", steps, " must be as many as axes ", axes);
  }
  Window window{IntArray(shape.size(), 0), shape, IntArray(shape.size(), 1), {}};
  const uint64_t drops = dropped_axes(shape, dropped);
  uint64_t seen = 0;
  for (size_t i = 0; i < axes.size(); ++i) {
    const int64_t axis = existing_axis(axes[i], shape, "an axis in axes");
    if ((seen >> axis) & 1) throw ValueError("axes ", axes, " names an axis twice");
    seen |= uint64_t{1} << axis;
    if (steps[i] == 0) throw ValueError("a step cannot be 0, but the steps are ", steps);
    const int64_t size = shape[axis];
    // A longer step selects the same, and could overflow.
    const int64_t step = std::clamp(steps[i], -size - 1, size + 1);
    const int64_t lowest = step < 0 ? -1 : 0;
    const auto position = [&](int64_t given) {
      return std::clamp(given < 0 ? given + size : given, lowest, size + lowest);
    };
    const int64_t start = position(starts[i]);
    const int64_t end = position(ends[i]);
    const int64_t span = step < 0 ? start - end : end - start;
    const int64_t count = span > 0 ? (span - 1) / (step < 0 ? -step : step) + 1 : 0;
    window.starts[axis] = count > 0 ? start : 0;
    window.sizes[axis] = count;
    window.steps[axis] = count > 1 ? step : 1;
  }
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (!((drops >> axis) & 1)) {
      window.shape.push_back(window.sizes[axis]);
    } else if (window.sizes[axis] != 1) {
      throw ValueError("axis ", axis, " is decreased, so one element must be left of it, but ",
                       window.sizes[axis], " are");
    }
  }
  return window;
}

Window sliced_densely(const Shape& shape, const IntArray& axes, const IntArray& starts,
                      const IntArray& ends, const IntArray& dropped) {
  return sliced(shape, axes, starts, ends, IntArray(axes.size(), 1), dropped);
}

Tensor narrowed(const Tensor& tensor, int64_t axis, int64_t start, int64_t size) {
  Shape shape = tensor.shape();
  shape[axis] = size;
  return tensor.as_strided(shape, tensor.strides(), start * tensor.strides()[axis]);
}

Shape with_unit_axes(Shape shape, const IntArray& axes, const char* argument) {
  if (shape.size() + axes.size() > kMaxRank) {
    throw ValueError("a tensor has at most ", kMaxRank, " axes, but ", argument, " would make ",
                     shape.size() + axes.size());
  }
  for (const int64_t axis : axes) {
    shape.insert(shape.begin() + normalize_axis(axis, shape.size() + 1, argument), 1);
  }
  return shape;
}

}  // namespace opwright::support
