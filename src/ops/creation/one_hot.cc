#include "ops/common/op.h"

namespace opwright {

void infer_meta::OneHotInferMeta(In x, Scalar num_classes, Out out) {
  expect_indices("x", x);
  Shape shape = x.shape();
  shape.push_back(integer_of("num_classes", num_classes));
  if (shape.back() < 0) throw ValueError("num_classes cannot be negative, but is ", shape.back());
  *out = MetaTensor(shape, DType::float32);
}

namespace kernels {

template <typename T>
void one_hot(const Context& ctx, const Tensor& x, Tensor* out) {
  ctx.fill(0, out);
  const int64_t classes = out->dim(-1);
  const T* indices = x.data<T>();
  float* rows = out->data<float>();
  for (int64_t i = 0; i < x.numel(); ++i) {
    const int64_t index = indices[i];
    if (index < 0 || index >= classes) {
      throw IndexError("x must hold indices in [0, ", classes, "), but holds ", index);
    }
    rows[i * classes + index] = 1;
  }
}
OPWRIGHT_INSTANTIATE(one_hot);

}  // namespace kernels
}  // namespace opwright
