#include "ops/scans/scan.h"

namespace opwright {

void infer_meta::LogcumsumexpInferMeta(In x, int axis, bool flatten, Out out) {
  expect_floating("x", x);
  *out = MetaTensor(flatten ? Shape{x.numel()} : x.shape(), x.dtype());
  normalize_axis(axis, out->rank());
}

namespace kernels {
namespace {

// The sum so far is exp(largest) * (1 + others).
struct SumOfExponentials {
  double largest;
  double others;

  void add(double x) {
    // Equal infinities have no difference.
    const double ratio = x == largest ? 1 : std::exp(-std::abs(x - largest));
    others = x > largest ? (others + 1) * ratio : others + ratio;
    largest = std::max(largest, x);
  }
  double logarithm() const { return largest + std::log1p(others); }
};

}  // namespace

template <typename T>
void logcumsumexp(const Context&, const Tensor& x, int axis, bool, bool exclusive, bool reverse,
                  Tensor* out) {
  scan(split_at_axis(out->shape(), axis), reverse, SumOfExponentials{-INFINITY, 0},
       [=, from = x.data<T>(), to = out->data<T>()](SumOfExponentials& sum, ScanPoint at) {
         const SumOfExponentials before = sum;
         sum.add(from[at.element]);
         to[at.element] = static_cast<T>((exclusive ? before : sum).logarithm());
       });
}
OPWRIGHT_INSTANTIATE(logcumsumexp);

}  // namespace kernels
}  // namespace opwright
