#include "ops/common/op.h"

namespace opwright {

void infer_meta::ArangeInferMeta(In start, In end, In step, DType dtype, Out out) {
  for (const auto& [name, bound] : {std::pair{"start", &start}, {"end", &end}, {"step", &step}}) {
    if (bound->numel() != 1) {
      throw ValueError(name, " must hold one element, but has shape ", bound->shape());
    }
  }
  const DType promoted = promote(start.dtype(), promote(end.dtype(), step.dtype()));
  *out = MetaTensor::deferred(dtype == DType::undefined ? promoted : dtype);
}

namespace kernels {
namespace {

constexpr int64_t kLongest = int64_t{1} << 60;

template <typename Number>
Number checked_bound(const char* name, Scalar value) {
  const bool fits = std::is_floating_point_v<Number>
                        ? std::isfinite(value.to<Number>())
                        : !value.is_floating() || std::abs(value.to<double>()) < 0x1p63;
  if (!fits) {
    throw ValueError(name, " must be a finite ", dtype_of<Number>, ", but is ", value.to<double>());
  }
  return value.to<Number>();
}

// Integers stop before the next whole number, so that those below 2.5 include 2.
template <typename Number>
Scalar reachable_end(Scalar end, bool rises) {
  if (std::is_floating_point_v<Number> || !end.is_floating()) return end;
  return rises ? std::ceil(end.to<double>()) : std::floor(end.to<double>());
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
  if (start.place() == Place::meta() || end.place() == Place::meta() ||
      step.place() == Place::meta()) {
    throw ValueError("start, end and step must have values, which a tensor on meta lacks");
  }
  // Integers are made as int64, and the runtime narrows them.
  using Number = std::conditional_t<std::is_floating_point_v<T>, T, int64_t>;
  using Wide = std::conditional_t<std::is_floating_point_v<T>, double, int64_t>;
  const Wide first = checked_bound<Number>("start", start.item());
  const Wide stride = checked_bound<Number>("step", step.item());
  if (stride == 0) throw ValueError("step cannot be zero as ", dtype_of<T>);
  expect_fits("start", start.item(), dtype_of<Number>);
  expect_fits("step", step.item(), dtype_of<Number>);
  const Number stop = checked_bound<Number>("end", reachable_end<Number>(end.item(), stride > 0));
  const uint64_t length = length_of<Number>(first, stop, stride);
  if (length >= kLongest) throw ValueError("start, end and step give too many elements");
  const auto count = static_cast<int64_t>(length);
  if (dtype == DType::undefined) dtype = promote(start.dtype(), promote(end.dtype(), step.dtype()));
  if (count > 0) {
    expect_fits("start", first, dtype);
    expect_fits("the last number", first + (count - 1) * stride, dtype);
  }
  *out = ctx.empty({count}, dtype_of<Number>);
  Number* values = out->data<Number>();
  parallel_for(count, grain_for(1), [=](int64_t from, int64_t to) {
    for (int64_t i = from; i < to; ++i) values[i] = first + i * stride;
  });
}
OPWRIGHT_INSTANTIATE(arange);

}  // namespace kernels
}  // namespace opwright
