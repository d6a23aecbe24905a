#include "ops/common/op.h"
#include "ops/common/sparse.h"

namespace opwright::kernels {

template <typename T>
void sparse_to_dense(const Context& ctx, const Tensor& x, Tensor* out) {
  densify(ctx, x, out);
}
OPWRIGHT_INSTANTIATE(sparse_to_dense);

}  // namespace opwright::kernels
