#include "ops/common/op.h"
#include "ops/common/sparse.h"

namespace opwright {

void infer_meta::SgdInferMeta(In param, In learning_rate, In grad, In master_param,
                              bool multi_precision, Out param_out, Out) {
  if (master_param || multi_precision)
    throw NotImplementedError("master weights are not supported");
  if (learning_rate.numel() != 1) {
    throw ValueError("learning_rate must have one element, but has shape ", learning_rate.shape());
  }
  expect_shape("grad", grad, param.shape());
  expect_floating("grad", grad);
  *param_out = param;
}

namespace kernels {

template <typename T>
void sgd(const Context&, const Tensor& learning_rate, const Tensor& grad, Tensor* param, Tensor*) {
  const T rate = *learning_rate.data<T>();
  const Tensor steps = grad.pattern() ? grad.values() : grad;
  if (steps.numel() == 0) return;
  // A dense gradient is one long row.
  Keys rows = grad.pattern() ? grad.pattern().keys() : Keys{0};
  Tensor table = *param;
  if (param->pattern()) {
    const Keys& stored = param->pattern().keys();
    for (int64_t& row : rows) {
      const auto at = std::lower_bound(stored.begin(), stored.end(), row);
      if (at == stored.end() || *at != row) throw IndexError("param does not store the row ", row);
      row = at - stored.begin();
    }
    table = param->values();
  }
  const int64_t width = steps.numel() / static_cast<int64_t>(rows.size());
  const T* step = steps.data<T>();
  for (const int64_t row : rows) {
    vectorized([=, target = table.data<T>() + row * width] {
      for (int64_t i = 0; i < width; ++i) target[i] -= rate * step[i];
    });
    step += width;
  }
}
OPWRIGHT_INSTANTIATE(sgd);

}  // namespace kernels
}  // namespace opwright
