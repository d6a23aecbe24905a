#include "dialect/declarations.h"

namespace dialect::infer_meta {

void CopiesInferMeta(const MetaTensor& x, MetaTensorList* out) {
  for (MetaTensor& each : *out) each = x;
}

void AddAllGradInferMeta(const MetaTensorList& weight_list, const MetaTensor& out_grad,
                         MetaTensor* x_grad, MetaTensorList* weight_list_grad) {
  *x_grad = out_grad;
  *weight_list_grad = weight_list;
}

void SquarePlusInferMeta(const MetaTensor& x, const MetaTensor& bias, MetaTensor* slope,
                         MetaTensor* out, MetaTensor* twice_bias) {
  if (bias) expect_shape("bias", bias, x.shape());
  *slope = *out = x;
  *twice_bias = bias;
}

void FlatInferMeta(const MetaTensor& x, MetaTensor* out) {
  *out = MetaTensor({x.numel()}, x.dtype());
}

void ReportInferMeta(int64_t count, MetaTensor* out) { *out = MetaTensor({count}, DType::boolean); }

void TextInferMeta(MetaTensor* out) { *out = MetaTensor::deferred(DType::uint8); }

}  // namespace dialect::infer_meta
