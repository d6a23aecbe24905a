#include <numeric>

#include "ops/common/op.h"

namespace opwright {

void infer_meta::BincountInferMeta(In x, In weights, Scalar minlength, Out out) {
  if (x.rank() != 1) throw ValueError("x must have one axis, but has shape ", x.shape());
  if (weights) expect_shape("weights", weights, x.shape());
  if (const int64_t least = integer_of("minlength", minlength); least < 0) {
    throw ValueError("minlength cannot be negative, but is ", least);
  }
  const DType of_sums = is_floating(weights.dtype()) ? weights.dtype() : DType::float64;
  *out = MetaTensor::deferred(weights ? of_sums : DType::int64);
}

void infer_meta::HistogramInferMeta(In input, In weight, int64_t bins, double min, double max,
                                    bool density, Out out) {
  if (weight) expect_shape("weight", weight, input.shape());
  if (bins < 1) throw ValueError("bins must be at least 1, but is ", bins);
  if (!(std::isfinite(min) && std::isfinite(max) && min <= max)) {
    throw ValueError("min and max must be finite and in order, but are ", min, " and ", max);
  }
  *out = MetaTensor({bins}, weight || density ? DType::float32 : DType::int64);
}

namespace kernels {
namespace {

// For each bin, its elements' weights added up in float64, or their number. Bin -1 is none.
template <typename BinOf>
Tensor tally(const Context& ctx, int64_t count, const Tensor& weights, int64_t bins, BinOf bin_of) {
  Tensor totals = ctx.zeros({bins}, weights ? DType::float64 : DType::int64);
  const Tensor wide = weights ? ctx.contiguous(weights, DType::float64) : weights;
  const double* terms = weights ? wide.data<double>() : nullptr;
  double* sums = weights ? totals.data<double>() : nullptr;
  int64_t* numbers = weights ? nullptr : totals.data<int64_t>();
  for (int64_t i = 0; i < count; ++i) {
    const int64_t bin = bin_of(i);
    if (bin < 0) continue;
    sums ? void(sums[bin] += terms[i]) : void(++numbers[bin]);
  }
  return totals;
}

Tensor count_ids(const Context& ctx, const Tensor& x, const Tensor& weights, int64_t bins) {
  const Tensor wide = ctx.contiguous(x, DType::int64);
  const int64_t* ids = wide.data<int64_t>();
  for (int64_t i = 0, count = x.numel(); i < count; ++i) {
    if (ids[i] < 0) throw ValueError("an id cannot be negative, but one is ", ids[i]);
    if (ids[i] == INT64_MAX) throw ValueError("the id ", ids[i], " needs too many bins");
    bins = std::max(bins, ids[i] + 1);
  }
  return tally(ctx, x.numel(), weights, bins, [=](int64_t i) { return ids[i]; });
}

// Floats find their bin in their own precision, so that float32's 0.7 lies on the edge 0.7.
template <typename T>
void count_in_bins(const Context& ctx, const Tensor& input, const Tensor& weight, int64_t bins,
                   double min, double max, bool density, Tensor* out) {
  using Real = std::conditional_t<std::is_integral_v<T>, long double, T>;
  using Wide = decltype(Real{} + 0.0);
  const Tensor elements = ctx.contiguous(input, dtype_of<T>);
  const T* values = elements.data<T>();
  const int64_t count = input.numel();
  Wide low = min, high = max;
  if (min == max) {
    for (int64_t i = 0; i < count; ++i) {
      if (!std::isfinite(values[i])) {
        throw ValueError("input holds ", values[i], ", so min and max must give the range");
      }
      low = i ? std::min<Wide>(low, values[i]) : values[i];
      high = i ? std::max<Wide>(high, values[i]) : values[i];
    }
    if (low == high) --low, ++high;
  } else if (std::isfinite(Real(high) - Real(low)) && Real(low) < Real(high)) {
    low = Real(low), high = Real(high);
  }
  const Real start = low, span = Real(high) - start;
  Tensor totals = tally(ctx, count, weight, bins, [=](int64_t i) -> int64_t {
    const Wide value = values[i];
    if (!(value >= low && value <= high)) return -1;
    Wide position = (Real(values[i]) - start) * bins / span;
    if (!std::isfinite(position) || !std::isfinite(span)) {
      position = (value / 2 - low / 2) / (high / 2 - low / 2) * bins;
      // The range is one number, too large for a margin of 1 to show.
      if (std::isnan(position)) return bins / 2;
    }
    return std::min(static_cast<int64_t>(position), bins - 1);
  });
  if (density) {
    totals = ctx.contiguous(totals, DType::float64);
    double* sums = totals.data<double>();
    const double area = std::accumulate(sums, sums + bins, 0.0) * (high - low) / bins;
    for (int64_t bin = 0; bin < bins; ++bin) sums[bin] /= area;
  }
  ctx.copy(totals, out);
}

}  // namespace

template <typename T>
void bincount(const Context& ctx, const Tensor& x, const Tensor& weights, Scalar minlength,
              Tensor* out) {
  *out = count_ids(ctx, x, weights, minlength.to<int64_t>());
}
OPWRIGHT_INSTANTIATE(bincount);

template <typename T>
void histogram(const Context& ctx, const Tensor& input, const Tensor& weight, int64_t bins,
               double min, double max, bool density, Tensor* out) {
  using Element = std::conditional_t<std::is_integral_v<T>, int64_t, T>;
  count_in_bins<Element>(ctx, input, weight, bins, min, max, density, out);
}
OPWRIGHT_INSTANTIATE(histogram);

}  // namespace kernels
}  // namespace opwright
