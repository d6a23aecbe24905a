#include "opwright/operators.h"

#include "opwright/dygraph_functions.h"

namespace opwright {
namespace {

// Adding minus zero changes no value, not even a zero's sign.
constexpr double kNoBias = -0.0;

using BinaryOp = Tensor (*)(const Tensor&, const Tensor&);

// A number meets a 16-bit tensor in float32, so that it is not rounded first.
Tensor divide_number(const Tensor& tensor, Scalar value, bool number_first) {
  const DType dtype = is_floating(tensor.dtype()) ? tensor.dtype() : DType::float32;
  const Tensor number = ops::full({}, value, widened(dtype), tensor.place());
  const Tensor result = number_first ? ops::divide(number, tensor) : ops::divide(tensor, number);
  return result.dtype() == dtype ? result : ops::cast(result, dtype);
}

bool holds(DType dtype, int64_t value) {
  if (dtype == DType::uint8) return value == static_cast<uint8_t>(value);
  return dtype != DType::int32 || value == static_cast<int32_t>(value);
}

// Unlike arithmetic, a comparison has an answer for an integer that the dtype cannot hold.
Tensor compare(BinaryOp op, const Tensor& x, Scalar y) {
  if (is_floating(x.dtype())) return op(x, constant(y, x));
  return op(x, ops::full({}, y, y.is_floating() ? DType::float64 : DType::int64, x.place()));
}

}  // namespace

Tensor constant(Scalar value, const Tensor& like) {
  DType dtype = like.dtype();
  if (value.is_floating() && !is_floating(dtype)) dtype = DType::float32;
  if (!value.is_bool() && dtype == DType::boolean) dtype = DType::int64;
  if (!value.is_floating() && !holds(dtype, value.to<int64_t>())) {
    throw ValueError("the number ", value.to<int64_t>(), " does not fit a tensor of ", dtype);
  }
  return ops::full({}, value, dtype, like.place());
}

Tensor sum_to(const Tensor& x, const Shape& shape) {
  if (x.shape() == shape) return x;
  if (!broadcasts_to(shape, x.shape())) {
    throw ValueError("shape ", x.shape(), " cannot be summed to ", shape);
  }
  const int64_t extra = x.rank() - static_cast<int64_t>(shape.size());
  IntArray axes;
  for (int64_t i = 0; i < x.rank(); ++i) {
    if (i < extra || shape[i - extra] != x.shape()[i]) axes.push_back(i);
  }
  return ops::reshape(ops::sum(x, axes, DType::undefined, true), shape);
}

Tensor operator-(const Tensor& x) { return x.pattern() ? x * -1 : ops::scale(x, -1, kNoBias); }

Tensor operator+(const Tensor& x, const Tensor& y) {
  return x.pattern() && y.pattern() ? ops::sparse_add(x, y) : ops::add(x, y);
}
Tensor operator+(Scalar x, const Tensor& y) { return y + x; }
Tensor operator+(const Tensor& x, Scalar y) {
  return is_floating(x.dtype()) ? ops::scale(x, 1, y) : x + constant(y, x);
}

Tensor operator-(const Tensor& x, const Tensor& y) {
  return x.pattern() && y.pattern() ? ops::sparse_subtract(x, y) : ops::subtract(x, y);
}
Tensor operator-(const Tensor& x, Scalar y) {
  return is_floating(x.dtype()) ? ops::scale(x, 1, -y.to<double>()) : x - constant(y, x);
}
Tensor operator-(Scalar x, const Tensor& y) {
  return is_floating(y.dtype()) ? ops::scale(y, -1, x) : constant(x, y) - y;
}

Tensor operator*(const Tensor& x, const Tensor& y) {
  return x.pattern() && y.pattern() ? ops::sparse_multiply(x, y) : ops::multiply(x, y);
}
Tensor operator*(Scalar x, const Tensor& y) { return y * x; }
Tensor operator*(const Tensor& x, Scalar y) {
  if (x.pattern()) {
    const DType dtype = is_floating(x.dtype()) ? x.dtype() : constant(y, x).dtype();
    return ops::sparse_scale(dtype == x.dtype() ? x : ops::cast(x, dtype), y.to<double>(), kNoBias,
                             true);
  }
  return is_floating(x.dtype()) ? ops::scale(x, y, kNoBias) : x * constant(y, x);
}

Tensor operator/(const Tensor& x, const Tensor& y) {
  return x.pattern() && y.pattern() ? ops::sparse_divide(x, y) : ops::divide(x, y);
}
Tensor operator/(const Tensor& x, Scalar y) {
  return x.pattern() ? ops::sparse_divide_scalar(x, y.to<double>()) : divide_number(x, y, false);
}
Tensor operator/(Scalar x, const Tensor& y) { return divide_number(y, x, true); }

#define OPWRIGHT_DEFINE_COMPARISON(symbol, op, mirrored)                               \
  Tensor operator symbol(const Tensor& x, const Tensor& y) { return ops::op(x, y); }   \
  Tensor operator symbol(const Tensor& x, Scalar y) { return compare(ops::op, x, y); } \
  Tensor operator symbol(Scalar x, const Tensor& y) { return compare(ops::mirrored, y, x); }

OPWRIGHT_DEFINE_COMPARISON(<, less_than, greater_than)
OPWRIGHT_DEFINE_COMPARISON(<=, less_equal, greater_equal)
OPWRIGHT_DEFINE_COMPARISON(>, greater_than, less_than)
OPWRIGHT_DEFINE_COMPARISON(>=, greater_equal, less_equal)
OPWRIGHT_DEFINE_COMPARISON(==, equal, equal)
OPWRIGHT_DEFINE_COMPARISON(!=, not_equal, not_equal)

}  // namespace opwright
