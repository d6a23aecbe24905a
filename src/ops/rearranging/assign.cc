#include "ops/common/op.h"

namespace opwright::kernels {

template <typename T>
void assign(const Context& ctx, const Tensor& x, Tensor* out) {
  ctx.copy(x, out);
}
OPWRIGHT_INSTANTIATE(assign);

}  // namespace opwright::kernels
