#include <algorithm>

#include "ops/common/sparse.h"
#include "opwright/op/sgd_.h"

namespace opwright::kernels {

template <typename T>
void sgd(const Context&, const Tensor& learning_rate, const Tensor& grad, Tensor* param, Tensor*) {
  const T rate = *learning_rate.data<T>();
  const Tensor steps = grad.pattern() ? grad.values() : grad;
  if (steps.numel() == 0) return;
  // A dense gradient is one long row.
  support::Keys rows = grad.pattern() ? grad.pattern().keys() : support::Keys{0};
  Tensor table = *param;
  if (param->pattern()) {
    const support::Keys& stored = param->pattern().keys();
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

}  // namespace opwright::kernels
