#include "opwright/op/cast.h"
#include "opwright/op/full.h"
#include "opwright/op/full_like.h"
#include "opwright/op/one_hot.h"

namespace opwright::kernels {

template <typename T>
void full(const Context& ctx, Scalar value, Tensor* out) {
  ctx.fill(value, out);
}
OPWRIGHT_INSTANTIATE(full);

template <typename T>
void full_like(const Context& ctx, Scalar value, Tensor* out) {
  ctx.fill(value, out);
}
OPWRIGHT_INSTANTIATE(full_like);

template <typename T>
void cast(const Context& ctx, const Tensor& x, Tensor* out) {
  ctx.copy(x, out);
}
OPWRIGHT_INSTANTIATE(cast);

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

}  // namespace opwright::kernels
