#include "opwright/op/arange.h"

#include <cmath>

namespace opwright::kernels {
namespace {

constexpr int64_t kLongest = int64_t{1} << 60;

template <typename Number>
Number read_bound(const char* name, const Tensor& bound) {
  const Scalar value = bound.item();
  const bool fits = std::is_floating_point_v<Number>
                        ? std::isfinite(value.to<Number>())
                        : !value.is_floating() || std::abs(value.to<double>()) < 0x1p63;
  if (!fits) {
    throw ValueError(name, " must be a finite ", dtype_of<Number>, ", but is ", value.to<double>());
  }
  return value.to<Number>();
}

// Anything from kLongest up means too long.
template <typename Number>
uint64_t length_of(Number start, Number end, Number step) {
  if (step > 0 ? start >= end : start <= end) return 0;
  if constexpr (std::is_floating_point_v<Number>) {
    // Rounded like the bounds, so that float32's 0.3 is three steps of its 0.1, and not a bit more.
    const Number steps = (double{end} - start) / step;
    return std::fmin(std::fmax(std::ceil(steps), 1), kLongest);
  } else {
    const auto distance = [](uint64_t from, uint64_t to) { return to - from; };
    return step > 0 ? (distance(start, end) - 1) / step + 1
                    : (distance(end, start) - 1) / distance(step, 0) + 1;
  }
}

}  // namespace

template <typename T>
void arange(const Context& ctx, const Tensor& start, const Tensor& end, const Tensor& step,
            DType dtype, Tensor* out) {
  // Integers are made as int64, and the runtime narrows them.
  using Number = std::conditional_t<std::is_floating_point_v<T>, T, int64_t>;
  using Wide = std::conditional_t<std::is_floating_point_v<T>, double, int64_t>;
  const Wide first = read_bound<Number>("start", start);
  const Wide stride = read_bound<Number>("step", step);
  if (stride == 0) throw ValueError("step cannot be zero as ", dtype_of<T>);
  const uint64_t length = length_of<Number>(first, read_bound<Number>("end", end), stride);
  if (length >= kLongest) throw ValueError("start, end and step give too many elements");
  const auto count = static_cast<int64_t>(length);
  for (const Wide value : {first, first + (count - 1) * stride}) {
    if (dtype == DType::int32 && count > 0 && (value < INT32_MIN || value > INT32_MAX)) {
      throw ValueError("the range holds ", value, ", which does not fit int32");
    }
  }
  *out = ctx.empty({count}, dtype_of<Number>);
  Number* values = out->data<Number>();
  parallel_for(count, grain_for(1), [=](int64_t begin, int64_t stop) {
    for (int64_t i = begin; i < stop; ++i) values[i] = first + i * stride;
  });
}
OPWRIGHT_INSTANTIATE(arange);

}  // namespace opwright::kernels
