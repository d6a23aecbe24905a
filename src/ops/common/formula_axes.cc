#include "opwright/detail/formula_axes.h"

#include <algorithm>
#include <numeric>

#include "opwright/detail/sweeps.h"
#include "opwright/dygraph_functions.h"

namespace opwright::detail::recorded {
namespace {

// Zeros that autograd still connects with the empty tensor `x`.
Tensor zeros_from(const Tensor& x, const Shape& shape) {
  if (!is_floating(x.dtype())) return ops::full(shape, 0, x.dtype(), x.place());
  return ops::expand(ops::sum(x, {}, DType::undefined, false), shape);
}

// These three add no op to a graph where they would change nothing.
Tensor reshaped(const Tensor& x, const Shape& shape) {
  if (x.shape() == shape) return x;
  // A zero in reshape's argument would copy a size of x.
  if (numel_of(shape) == 0) return zeros_from(x, shape);
  return ops::reshape(x, shape);
}

Tensor expanded(const Tensor& x, const Shape& shape) {
  return x.shape() == shape ? x : ops::expand(x, shape);
}

Tensor permuted(const Tensor& x, const IntArray& order) {
  return std::is_sorted(order.begin(), order.end()) ? x : ops::transpose(x, order);
}

// The permutation that sorts these.
IntArray sorting(const IntArray& values) {
  IntArray order(values.size());
  std::iota(order.begin(), order.end(), 0);
  std::sort(order.begin(), order.end(),
            [&](int64_t a, int64_t b) { return values[a] < values[b]; });
  return order;
}

Shape picked(const Shape& shape, const IntArray& dims) {
  Shape sizes;
  for (const int64_t dim : dims) sizes.push_back(shape[dim]);
  return sizes;
}

IntArray joined(std::initializer_list<IntArray> parts) {
  IntArray all;
  for (const IntArray& part : parts) all.append(part.begin(), part.end());
  return all;
}

}  // namespace

Axes::Axes(const Sizes& sizes, const Numbers& number) : sizes_(sizes), number_(number) {
  const Shapes& shapes = *sizes.op().shapes;
  for (int axis = 0; axis < static_cast<int>(shapes.axes.size()); ++axis) {
    starts_[axis] = shape_.size();
    shape_ = joined({shape_, axis == shapes.group ? sizes.group() : Shape{sizes[axis]}});
  }
  starts_[shapes.axes.size()] = shape_.size();
}

IntArray Axes::dims_of(AxisSet axes) const {
  IntArray dims;
  for (; axes; axes &= axes - 1) {
    const int axis = __builtin_ctz(axes);
    for (int64_t dim = starts_[axis]; dim < starts_[axis + 1]; ++dim) dims.push_back(dim);
  }
  return dims;
}

IntArray Axes::dims_of(const ShapeSpec& spec) const {
  IntArray dims;
  for (int i = 0; i < spec.count; ++i) dims = joined({dims, dims_of(1 << spec.axes[i])});
  return dims;
}

Shape Axes::shape_with(const IntArray& dims) const {
  Shape shape(shape_.size(), 1);
  for (const int64_t dim : dims) shape[dim] = shape_[dim];
  return shape;
}

// The same shape, but with `...` as the tensor itself has it, which may be broadcast.
Shape Axes::own_shape(const ShapeSpec& spec, const Tensor& tensor) const {
  Shape shape = shape_with(dims_of(spec));
  const int group = sizes_.op().shapes->group;
  const int at = std::find(spec.axes, spec.axes + spec.count, group) - spec.axes;
  if (at == spec.count || !tensor) return shape;
  int64_t before = 0, after = 0;
  for (int i = 0; i < spec.count; ++i) (i < at ? before : after) += i != at && !spec.continues(i);
  int64_t axis = tensor.rank() - after;
  for (int64_t dim = starts_[group + 1] - 1; dim >= starts_[group]; --dim) {
    shape[dim] = --axis >= before ? tensor.dim(axis) : 1;
  }
  return shape;
}

Tensor Axes::input(size_t index, const Tensor& tensor) const {
  const ShapeSpec& spec = sizes_.input(index);
  const IntArray dims = dims_of(spec);
  if (!tensor) return ops::expand(number_(0), shape_with(dims));
  const Shape own = own_shape(spec, tensor);
  const bool is_in_order = std::is_sorted(dims.begin(), dims.end());
  const Tensor sorted =
      is_in_order ? tensor : ops::transpose(reshaped(tensor, picked(own, dims)), sorting(dims));
  return expanded(reshaped(sorted, own), shape_with(dims));
}

Tensor Axes::output(size_t index, const Tensor& value, const Tensor& like) const {
  const ShapeSpec& spec = sizes_.output(index);
  const IntArray dims = dims_of(spec);
  const Shape own = own_shape(spec, like);
  Tensor result = fit(value, shape_with(dims), own);
  if (!std::is_sorted(dims.begin(), dims.end())) {
    const IntArray order = sorting(dims);
    result = ops::transpose(reshaped(result, picked(own, picked(dims, order))), sorting(order));
  }
  return reshaped(result, like ? like.shape() : sizes_.output_shape(index));
}

Tensor Axes::zeros(AxisSet axes) const {
  return ops::full(shape_with(dims_of(axes)), 0, number_.dtype(), number_.place());
}

Tensor Axes::exact(double value) const {
  return ops::full({}, value, DType::float64, number_.place());
}

Tensor Axes::exact(const Tensor& index) { return ops::cast(index, DType::float64); }

Tensor Axes::positions_along(int64_t dim, int64_t size) const {
  Shape shape(shape_.size(), 1);
  shape[dim] = size;
  return ops::cumsum(ops::full(shape, 1, DType::float64, number_.place()), dim) - 1;
}

Tensor Axes::position(int axis) const { return positions_along(starts_[axis], sizes_[axis]); }

Tensor Axes::sum(const Tensor& x, AxisSet axes) const {
  const IntArray dims = dims_of(axes);
  return dims.empty() ? x : ops::sum(x, dims, DType::undefined, true);
}

Tensor Axes::amax(const Tensor& x, AxisSet axes) const {
  const IntArray dims = dims_of(axes);
  if (dims.empty()) return x;
  return x.numel() > 0 ? ops::max(x, dims, true) : sum(x, axes) - __builtin_inf();
}

Tensor Axes::product(const Tensor& a, const Tensor& b, AxisSet axes) const {
  if (a.numel() == 0 || b.numel() == 0) return sum(a * b, axes);
  const IntArray folded = dims_of(axes);
  Shape a_shape = a.shape(), b_shape = b.shape(), shape = broadcast_shapes(a_shape, b_shape);
  IntArray batch, rows, columns;
  for (int64_t dim = 0; dim < a.rank(); ++dim) {
    if (std::find(folded.begin(), folded.end(), dim) != folded.end()) {
      a_shape[dim] = b_shape[dim] = std::exchange(shape[dim], 1);
    } else {
      (a_shape[dim] == b_shape[dim] ? batch : b_shape[dim] == 1 ? rows : columns).push_back(dim);
    }
  }
  const auto matrices = [&](const Tensor& x, const Shape& full, const IntArray& first,
                            const IntArray& second, const IntArray& unused) {
    const auto count = [&](const IntArray& dims) { return numel_of(picked(full, dims)); };
    return reshaped(permuted(expanded(x, full), joined({batch, first, second, unused})),
                    {count(batch), count(first), count(second)});
  };
  const Tensor result = ops::matmul(matrices(a, a_shape, rows, folded, columns),
                                    matrices(b, b_shape, folded, columns, rows));
  const IntArray order = joined({batch, rows, columns, folded});
  return permuted(reshaped(result, picked(shape, order)), sorting(order));
}

Axes::Places Axes::places_in(const Shape& shape, Coordinates coordinates) const {
  const IntArray strides = contiguous_strides(shape);
  const Shape ones(shape_.size(), 1);
  Tensor offsets = ops::expand(exact(0.0), ones), inside = number_.truth(true);
  for (int64_t dim = 0; dim < static_cast<int64_t>(shape.size()); ++dim) {
    const auto* own = std::find_if(coordinates.begin(), coordinates.end(),
                                   [&](const auto& each) { return starts_[each.axis] == dim; });
    const bool is_moved = own != coordinates.end();
    if (!is_moved && shape[dim] == 1) continue;
    const Tensor at = is_moved ? own->positions : positions_along(dim, shape[dim]);
    offsets = offsets + at * (shape[dim] == 1 ? 0 : strides[dim]);
    if (!is_moved) continue;
    const int64_t size = own->size < 0 ? shape_[dim] : own->size;
    inside = ops::logical_and(inside, ops::logical_and(at >= 0, at < size));
  }
  return {ops::cast(ops::where(inside, offsets, exact(0.0)), DType::int64), inside};
}

Tensor Axes::read(const Tensor& given, Coordinates coordinates) const {
  const Tensor x = given.rank() > 0 ? given : reshaped(given, Shape(shape_.size(), 1));
  const auto [offsets, inside] = places_in(x.shape(), coordinates);
  if (x.numel() == 0) return zeros_from(x, offsets.shape());
  const Tensor values = ops::gather(reshaped(x, {x.numel()}), reshaped(offsets, {offsets.numel()}));
  return ops::where(inside, reshaped(values, offsets.shape()),
                    ops::full({}, 0, x.dtype(), x.place()));
}

Tensor Axes::fold_by(bool is_sum, const Tensor& x, AxisSet axes, Coordinates coordinates) const {
  Shape space = broadcast_shapes(x.shape(), shape_with(dims_of(axes)));
  for (const Coordinate& each : coordinates)
    space = broadcast_shapes(space, each.positions.shape());
  Shape shape = space;
  for (const int64_t dim : dims_of(axes)) shape[dim] = 1;
  for (const Coordinate& each : coordinates) shape[starts_[each.axis]] = sizes_[each.axis];
  const double nothing = is_sum ? 0 : -__builtin_inf();
  const int64_t count = numel_of(space), places = numel_of(shape);
  if (count == 0) return zeros_from(expanded(x, space), shape) + nothing;
  if (places == 0) return zeros_from(x, shape);
  const auto [offsets, inside] = places_in(shape, coordinates);
  const Tensor kept = ops::where(inside, x, ops::full({}, nothing, x.dtype(), x.place()));
  const Tensor values = reshaped(expanded(kept, space), {count}), index = expanded(offsets, space);
  if (!is_sum) return reshaped(ops::segment_amax(values, reshaped(index, {count}), places), shape);
  const Tensor zeros = ops::full({places}, 0, x.dtype(), x.place());
  return reshaped(ops::scatter_nd_add(zeros, reshaped(index, {count, 1}), values), shape);
}

Tensor Axes::sum_by(const Tensor& x, AxisSet axes, Coordinates coordinates) const {
  return fold_by(true, x, axes, coordinates);
}

Tensor Axes::amax_by(const Tensor& x, AxisSet axes, Coordinates coordinates) const {
  return fold_by(false, x, axes, coordinates);
}

bool Axes::trusts(const Tensor& saved, double limit) const {
  return is_at_hand(saved) && is_trusted(saved, number_.dtype(), limit);
}

void Axes::check_index(size_t input, const Tensor& worst) const {
  if (!is_at_hand(worst)) return;
  const auto value = worst.item().to<double>();
  if (value > -__builtin_inf()) refuse_index(sizes_, input, value);
}

}  // namespace opwright::detail::recorded
