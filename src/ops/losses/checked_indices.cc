#include "ops/common/op.h"

namespace opwright {

void infer_meta::CheckedIndicesInferMeta(In x, const std::string& name, Out out) {
  expect_indices(name.c_str(), x);
  *out = x.with_dtype(DType::int64);
}

namespace kernels {

template <typename T>
void checked_indices(const Context&, const Tensor& x, int64_t count, const std::string& name,
                     Tensor* out) {
  const T* from = x.data<T>();
  int64_t* to = out->data<int64_t>();
  for (int64_t i = 0, size = x.numel(); i < size; ++i) {
    to[i] = from[i];
    if (to[i] < 0 || to[i] >= count) {
      throw IndexError(name, " must be in [0, ", count, "), but holds ", to[i]);
    }
  }
}
OPWRIGHT_INSTANTIATE(checked_indices);

}  // namespace kernels
}  // namespace opwright
