// Evenly spaced parts of a tensor: what slicing, padding and joining read and write.
#pragma once

#include "opwright/context.h"

namespace opwright::support {

// For each axis of a tensor: the first position, the number of positions, and the step between
// them.
struct Window {
  IntArray starts;
  Shape sizes;
  IntArray steps;
  // The sizes, without the axes that are dropped.
  Shape shape;

  // The view, which has `sizes` for its shape.
  Tensor of(const Tensor& tensor) const;
};

// Reads starts, ends and steps as Python does a slice's. Throws if the lists do not fit `shape`.
Window sliced(const Shape& shape, const IntArray& axes, const IntArray& starts,
              const IntArray& ends, const IntArray& steps, const IntArray& dropped = {});
// The same, with steps of 1.
Window sliced_densely(const Shape& shape, const IntArray& axes, const IntArray& starts,
                      const IntArray& ends, const IntArray& dropped);
// A view of `size` positions along one axis, which is not negative.
Tensor narrowed(const Tensor& tensor, int64_t axis, int64_t start, int64_t size);

// Fills `target` with `background`, but for the window, which gets `source`. A target that
// accumulates has `source` added to its window.
inline void place_in(const Context& ctx, const Tensor& source, const Window& window,
                     Scalar background, Tensor* target) {
  Tensor part = ctx.reshape(window.of(*target), window.shape);
  if (ctx.accumulates(target)) return ctx.add(source, &part);
  ctx.fill(background, target);
  ctx.copy(source, &part);
}

// Puts in axes of size 1, one after the other.
Shape with_unit_axes(Shape shape, const IntArray& axes, const char* argument);
}  // namespace opwright::support
