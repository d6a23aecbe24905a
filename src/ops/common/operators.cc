#include "opwright/operators.h"

#include <cmath>

#include "opwright/detail/formula_arguments.h"
#include "opwright/dygraph_functions.h"

namespace opwright {
namespace {

// Adding minus zero changes no value, not even a zero's sign.
constexpr double kNoBias = -0.0;

using BinaryOp = Tensor (*)(const Tensor&, const Tensor&);

// Whether a floating dtype would turn the number into an infinity or into zero.
bool loses(DType dtype, Scalar value) {
  const double size = std::fabs(value.to<double>());
  if (dtype == DType::float64 || size == 0 || !std::isfinite(size)) return false;
  if (dtype == DType::float16) return size >= 65520 || size <= 0x1p-25;
  if (dtype == DType::bfloat16) return size >= 0x1.ffp127 || size <= 0x1p-134;
  return size >= 0x1.ffffffp127 || size <= 0x1p-150;
}

// A number meets a 16-bit tensor in float32, so that it is not rounded first.
Tensor divide_number(const Tensor& tensor, Scalar value, bool number_first) {
  const DType dtype = is_floating(tensor.dtype()) ? tensor.dtype() : DType::float32;
  const DType meeting =
      detail::is_beyond_float(value.to<double>()) ? DType::float64 : widened(dtype);
  const Tensor number = ops::full({}, value, meeting, tensor.place());
  const Tensor result = number_first ? ops::divide(number, tensor) : ops::divide(tensor, number);
  return result.dtype() == dtype ? result : ops::cast(result, dtype);
}

bool holds(DType dtype, int64_t value) {
  return !is_integer(dtype) ||
         (value >= detail::lowest_of(dtype) && value <= detail::highest_of(dtype));
}

// Unlike arithmetic, a comparison has an answer for a number that the dtype cannot hold.
Tensor compare(BinaryOp op, const Tensor& x, Scalar y) {
  const auto against = [&](Scalar number, DType dtype) {
    return op(x, ops::full({}, number, dtype, x.place()));
  };
  if (is_floating(x.dtype())) return against(y, loses(x.dtype(), y) ? DType::float64 : x.dtype());
  // float64 would round a large element, which matters only if the number is large too.
  const double real = y.to<double>();
  if (y.is_floating() && !(std::fabs(real) >= 0x1p53)) return against(y, DType::float64);
  if (y.is_floating() && (real >= 0x1p63 || real < -0x1p63)) {
    return against(std::copysign(INFINITY, real), DType::float64);
  }
  return against(y.to<int64_t>(), DType::int64);
}

}  // namespace

Tensor constant(Scalar value, const Tensor& like) {
  DType dtype = like.dtype();
  if (value.is_floating() && !is_floating(dtype)) dtype = DType::float32;
  if (!value.is_bool() && dtype == DType::boolean) dtype = DType::int64;
  if (!value.is_floating() && !holds(dtype, value.to<int64_t>())) {
    throw ValueError("the number ", value.to<int64_t>(), " does not fit a tensor of ", dtype);
  }
  if (is_floating(dtype) && loses(dtype, value)) {
    throw ValueError("the number ", value.to<double>(), " does not fit a tensor of ", dtype,
                     "; cast the tensor to float64 first");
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
    if (dtype == DType::int64 &&
        detail::convert_number<int64_t>(y.to<double>()) != y.to<int64_t>()) {
      throw ValueError("a sparse tensor is scaled by a float64, which cannot hold ",
                       y.to<int64_t>(), "; multiply its values instead");
    }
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
