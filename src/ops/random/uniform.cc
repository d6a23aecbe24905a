#include <cmath>

#include "ops/random/dropout.h"
#include "ops/common/numbers.h"
#include "opwright/op/dropout.h"
#include "opwright/op/gaussian.h"
#include "opwright/op/uniform.h"

namespace opwright::infer_meta {

void UniformInferMeta(const IntArray& shape, DType dtype, Scalar min, Scalar max, MetaTensor* out) {
  *out = MetaTensor(shape, dtype == DType::undefined ? DType::float32 : dtype);
  const double low = min.to<double>();
  const double high = max.to<double>();
  if (!std::isfinite(high - low) || low > high) {
    throw ValueError("min and max must be in order and a finite distance apart, but are ", low,
                     " and ", high);
  }
  if (!is_floating(out->dtype())) return;
  support::expect_fits("min", min, out->dtype());
  support::expect_fits("max", max, out->dtype());
}

void GaussianInferMeta(const IntArray& shape, double mean, double deviation, DType dtype,
                       MetaTensor* out) {
  if (!(deviation >= 0)) throw ValueError("std must be at least 0, but is ", deviation);
  *out = MetaTensor(shape, dtype == DType::undefined ? DType::float32 : dtype);
  if (!is_floating(out->dtype())) return;
  support::expect_fits("mean", mean, out->dtype());
  support::expect_fits("std", deviation, out->dtype());
}

void DropoutInferMeta(const MetaTensor& x, const MetaTensor& seed_tensor, Scalar p,
                      const std::string& mode, MetaTensor* out, MetaTensor* mask) {
  support::dropout_factor(p, false, mode);
  if (seed_tensor) {
    expect_indices("seed_tensor", seed_tensor);
    if (seed_tensor.numel() != 1) {
      throw ValueError("seed_tensor must hold one element, but has shape ", seed_tensor.shape());
    }
  }
  *out = x;
  *mask = MetaTensor(x.shape(), DType::uint8);
}

void DropoutGradInferMeta(const MetaTensor& mask, const MetaTensor& out_grad, Scalar p,
                          const std::string& mode, MetaTensor* x_grad) {
  support::dropout_factor(p, false, mode);
  if (mask.dtype() != DType::uint8) throw TypeError("mask must be uint8, but is ", mask.dtype());
  expect_shape("out_grad", out_grad, mask.shape());
  *x_grad = out_grad;
}

}  // namespace opwright::infer_meta
