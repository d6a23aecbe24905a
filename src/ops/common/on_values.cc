// What the ops that say `on_values` share. Their kernels are generated.
#include "opwright/detail/on_values.h"

#include "ops/common/sparse.h"

namespace opwright::detail {

Tensor values_like(const Context& ctx, const Tensor& source, const Tensor& like) {
  return support::values_on(ctx, source, like.meta());
}

}  // namespace opwright::detail
