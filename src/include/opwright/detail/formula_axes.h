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

  // For an axis other than `...`.
  int64_t dim_of(int axis) const { return starts_[axis]; }
  int64_t size(int axis) const { return sizes_[axis]; }
  Tensor zeros(AxisSet axes) const;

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
    // Of the tensor, if that is not the axis's.
    int64_t size = -1;
  };
  using Coordinates = std::initializer_list<Coordinate>;
  // Zero outside the axes.
  Tensor read(const Tensor& x, Coordinates coordinates) const;
  // Each element goes to the place that the coordinates name, unless that is outside the axes.
  Tensor sum_by(const Tensor& x, AxisSet axes, Coordinates coordinates) const;
  Tensor amax_by(const Tensor& x, AxisSet axes, Coordinates coordinates) const;
  Tensor amin_by(const Tensor& x, AxisSet axes, Coordinates coordinates) const {
    return -amax_by(-x, axes, coordinates);
  }

  // Whether a saved statistic is at hand, and as good as one that is computed again.
  bool trusts(const Tensor& saved, double limit) const;
  // `worst` is minus infinity, or a position that is out of range.
  void check_index(size_t input, const Tensor& worst) const;

 private:
  // Among the elements of a contiguous tensor.
  struct Places {
    Tensor offsets;
    Tensor inside;
  };

  Places places_in(const Shape& shape, Coordinates coordinates) const;
  Tensor fold_by(bool is_sum, const Tensor& x, AxisSet axes, Coordinates coordinates) const;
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
