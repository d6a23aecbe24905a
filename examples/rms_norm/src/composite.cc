#include "norms/op/rms_norm.h"
#include "opwright/dygraph_functions.h"
#include "opwright/operators.h"

namespace norms::composite {

// Inside this namespace, a plain `ops` would be this library's own.
namespace standard = opwright::ops;

void rms_norm_grad(const Tensor& x, const Tensor& weight, const Tensor& out_grad, double epsilon,
                   Tensor* x_grad, Tensor* weight_grad) {
  const Tensor scale = standard::rsqrt(standard::mean(x * x, {-1}, true) + epsilon);
  const Tensor unit = x * scale;
  if (x_grad) {
    const Tensor g = out_grad * weight;
    *x_grad = scale * (g - unit * standard::mean(g * unit, {-1}, true));
  }
  if (weight_grad) *weight_grad = sum_to(out_grad * unit, weight.shape());
}

}  // namespace norms::composite
