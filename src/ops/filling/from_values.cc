#include "ops/common/op.h"
#include "opwright/convert.h"

namespace opwright {

void infer_meta::FromValuesInferMeta(const IntArray& shape, DType dtype,
                                     const std::vector<Scalar>& values, Out out) {
  *out = MetaTensor(shape, dtype == DType::undefined ? DType::float32 : dtype);
  if (out->numel() != static_cast<int64_t>(values.size())) {
    throw ValueError("shape ", shape, " does not hold ", values.size(), " values");
  }
  for (const Scalar value : values) expect_fits("a value", value, out->dtype());
}

namespace kernels {

template <typename T>
void from_values(const Context&, const std::vector<Scalar>& values, Tensor* out) {
  std::transform(values.begin(), values.end(), out->data<T>(), [](Scalar each) {
    return each.is_floating() ? convert<T>(each.to<double>()) : convert<T>(each.to<int64_t>());
  });
}
OPWRIGHT_INSTANTIATE(from_values);

}  // namespace kernels
}  // namespace opwright
