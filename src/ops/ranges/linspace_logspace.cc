#include "ops/common/op.h"

namespace opwright {

void infer_meta::SpacedInferMeta(In start, In stop, In count, In base, DType dtype, Out out) {
  for (const auto& [name, each] :
       {std::pair{"start", &start}, {"stop", &stop}, {"the count", &count}, {"base", &base}}) {
    if (each->numel() == 1) continue;
    throw ValueError(name, " must hold one element, but has shape ", each->shape());
  }
  *out = MetaTensor::deferred(dtype == DType::undefined ? DType::float32 : dtype);
}

namespace kernels {
namespace {

// A long double holds every int64 and every double.
long double finite_item(const char* name, const Tensor& tensor) {
  if (tensor.place() == Place::meta()) throw ValueError(name, " is on meta, and has no value");
  const Scalar value = tensor.item();
  if (std::isfinite(value.to<double>())) return value.to<long double>();
  throw ValueError(name, " must be finite, but is ", value.to<double>());
}

// Gives map(x) for evenly spaced x. Each half counts from its own end, so both ends are exact.
template <typename T, typename Map>
Tensor spaced(const Context& ctx, const Tensor& start, const Tensor& stop, const Tensor& number,
              Map map) {
  using Wide = std::conditional_t<std::is_floating_point_v<T>, double, long double>;
  expect_fits("the count", finite_item("the count", number), DType::int64);
  const auto count = number.item().to<int64_t>();
  if (count < 0) throw ValueError("the count cannot be negative, but is ", count);
  Wide first = finite_item("start", start), last = finite_item("stop", stop);
  if (std::is_integral_v<T>) first = std::trunc(first), last = std::trunc(last);
  const long double span = static_cast<long double>(last) - first;
  const Wide step = count > 2 ? span / (count - 1) : 0;
  Tensor out = ctx.empty({count}, dtype_of<T>);
  parallel_for(count, grain_for(4), [=, values = out.data<T>()](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      const int64_t steps = 2 * i < count ? i : i - (count - 1);
      // A rounded step could leave a whole number just short, and truncation would then lose it.
      const Wide way = std::is_integral_v<T> && steps ? span * steps / (count - 1) : step * steps;
      const Wide value = map((2 * i < count ? first : last) + way);
      if (std::is_integral_v<T> && !(value > std::numeric_limits<T>::lowest() - 1.0L &&
                                     value < std::numeric_limits<T>::max() + 1.0L)) {
        throw ValueError("the number ", double(value), " does not fit ", dtype_of<T>);
      }
      values[i] = static_cast<T>(value);
    }
  });
  return out;
}

}  // namespace

template <typename T>
void linspace(const Context& ctx, const Tensor& start, const Tensor& stop, const Tensor& number,
              DType dtype, Tensor* out) {
  *out = spaced<T>(ctx, start, stop, number, [](auto x) { return x; });
  if (std::is_integral_v<T>) return;
  expect_fits("start", start.item(), is_floating(dtype) ? dtype : DType::float32);
  expect_fits("stop", stop.item(), is_floating(dtype) ? dtype : DType::float32);
}
OPWRIGHT_INSTANTIATE(linspace);

template <typename T>
void logspace(const Context& ctx, const Tensor& start, const Tensor& stop, const Tensor& num,
              const Tensor& base, Tensor* out) {
  const double radix = finite_item("base", base);
  *out = spaced<T>(ctx, start, stop, num, [=](auto x) { return std::pow(radix, x); });
}
OPWRIGHT_INSTANTIATE(logspace);

}  // namespace kernels
}  // namespace opwright
