// What the composite rule of a formula with named axes is written with. There each value is a
// tensor with every axis of the op, in one order, and with size one on those that it lacks.
#pragma once

#include "opwright/detail/axes.h"
#include "opwright/detail/formula_ops.h"

namespace opwright::detail::recorded {

class Axes {
 public:
  Axes(const Sizes& sizes, const Numbers& number);

  // An absent input gives zeros.
  Tensor input(size_t index, const Tensor& tensor) const;
  // `like` is the input that it is the gradient of, if the entry takes that.
  Tensor output(size_t index, const Tensor& value, const Tensor& like = {}) const;

  // Positions, and what is made from them, are float64.
  Tensor position(int axis) const;
  Tensor exact(double value) const;
  static Tensor exact(const Tensor& index);

  Tensor sum(const Tensor& x, AxisSet axes) const;
  Tensor amax(const Tensor& x, AxisSet axes) const;
  Tensor amin(const Tensor& x, AxisSet axes) const { return -amax(-x, axes); }
  // The sum of a * b, by a matrix product.
  Tensor product(const Tensor& a, const Tensor& b, AxisSet axes) const;

  struct Coordinate {
    int axis;
    Tensor positions;
  };
  // Zero outside the axes.
  Tensor read(const Tensor& x, std::initializer_list<Coordinate> coordinates) const;

  // Whether a saved statistic is at hand, and as good as one that is computed again.
  bool trusts(const Tensor& saved, double limit) const;
  // `worst` is minus infinity, or a position that is out of range.
  void check_index(size_t input, const Tensor& worst) const;

 private:
  IntArray dims_of(AxisSet axes) const;
  IntArray dims_of(const ShapeSpec& spec) const;
  Shape shape_with(const IntArray& dims) const;
  Shape own_shape(const ShapeSpec& spec, const Tensor& tensor) const;
  Tensor positions_along(int64_t dim, int64_t size) const;

  const Sizes& sizes_;
  const Numbers& number_;
  // Of a value with every axis, and where each axis starts in it.
  Shape shape_;
  int64_t starts_[kMostAxes + 1];
};

}  // namespace opwright::detail::recorded
