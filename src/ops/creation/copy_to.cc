// copy_to involves two places, so it is no kernel of either.
#include "ops/common/op.h"
#include "opwright/backend.h"

namespace opwright {

Tensor manual::copy_to_impl(const Tensor& x, Place place, bool blocking) {
  if (!place.defined()) place = x.place();
  if (x.place() == Place::meta() && place != Place::meta()) {
    throw ValueError("x is on meta, so it has no data to copy to ", place);
  }
  const Context ctx(place);
  const Tensor source = x.pattern() ? x.values() : x;
  const Tensor copy = copy_of(ctx, source, source.shape());
  if (blocking && place != Place::cpu() && place != Place::meta()) backend_of(place).synchronize();
  return x.pattern() ? Tensor::sparse(x.pattern(), copy) : copy;
}

}  // namespace opwright
