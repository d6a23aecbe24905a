#include "call/primitives.h"

#include "opwright/dygraph_functions.h"

namespace opwright::detail {
namespace {

Tensor overwrite(const Tensor& x, const Tensor& values) {
  return ops::set_value_with_tensor_(x, values, {}, {}, {}, {}, {}, {});
}

}  // namespace

const Primitives primitives{
    .add = ops::add,
    .add_in_place = ops::add_,
    .add_in_any_layout = ops::add_n,
    .cast = ops::cast,
    .copy_to = ops::copy_to,
    .full = ops::full,
    .overwrite = overwrite,
    .to_dense = ops::sparse_to_dense,
    .to_pattern_of = ops::sparse_mask_as,
};

}  // namespace opwright::detail
