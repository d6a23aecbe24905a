#include "opwright/op/dropout.h"

#include "ops/random/dropout.h"
#include "opwright/dygraph_functions.h"
#include "opwright/operators.h"

namespace opwright::composite {

void dropout_grad(const Tensor& mask, const Tensor& out_grad, Scalar p, bool is_test,
                  const std::string& mode, Tensor* x_grad) {
  const Tensor scaled = out_grad * support::dropout_factor(p, is_test, mode);
  *x_grad =
      is_test ? scaled : ops::where(ops::cast(mask, DType::boolean), scaled, constant(0, scaled));
}

}  // namespace opwright::composite
