#include "opwright/detail/formula_ops.h"

#include "opwright/detail/node.h"
#include "opwright/dygraph_functions.h"

namespace opwright::detail::recorded {
namespace {

constexpr TensorSpec kZeroInputs[] = {{"x", kDifferentiable}, {"inputs", kList | kZeroGrad}};
constexpr TensorSpec kZeroOutputs[] = {{"out", kGradientTaken}};
constexpr Op kZeroOp{"opwright", "a formula's rule", 0, kZeroInputs, {}, kZeroOutputs};

class ZeroGradientNode final : public Node {
  void apply(NodeCall& call) override { *call.input_grad(0) = call.output_grad(0); }
};

}  // namespace

Numbers::Numbers(std::initializer_list<TensorArgument> inputs) {
  for (const TensorArgument& input : inputs) {
    if (!input.tensor()) continue;
    dtype_ = promote(dtype_, input.tensor().dtype());
    place_ = input.tensor().place();
  }
}

Tensor Numbers::operator()(double value) const { return ops::full({}, value, dtype_, place_); }
Tensor Numbers::truth(bool value) const { return ops::full({}, value, DType::boolean, place_); }
Tensor Numbers::from_truth(const Tensor& truth) const { return ops::cast(truth, dtype_); }

Tensor select(const Tensor& condition, const Tensor& x, const Tensor& y) {
  return ops::where(condition, x, y);
}

Tensor gate(const Tensor& condition, const Tensor& x) {
  return x.requires_grad() ? ops::where(condition, x, x.detach()) : x;
}

Tensor gate_not(const Tensor& condition, const Tensor& x) {
  return x.requires_grad() ? ops::where(condition, x.detach(), x) : x;
}

Tensor fit(const Tensor& x, const Shape& broadcast, const Shape& shape) {
  return sum_to(x.shape() == broadcast ? x : ops::expand(x, broadcast), shape);
}

Tensor with_zero_gradient(const Tensor& x, const TensorList& inputs) {
  bool any = false;
  for (const Tensor& input : inputs) any |= input.requires_grad();
  if (!any) return x;
  Recording recording(kZeroOp, {x, inputs});
  if (recording) recording.start(new ZeroGradientNode);
  Tensor out = x;
  recording.finish({&out});
  return out;
}

#define OPWRIGHT_DEFINE_UNARY(name) \
  Tensor name(const Tensor& x) { return ops::name(x); }
OPWRIGHT_DETAIL_UNARY_OPS(OPWRIGHT_DEFINE_UNARY)

#define OPWRIGHT_DEFINE_BINARY(name) \
  Tensor name(const Tensor& x, const Tensor& y) { return ops::name(x, y); }
OPWRIGHT_DETAIL_BINARY_OPS(OPWRIGHT_DEFINE_BINARY)

Tensor pow(const Tensor& x, const Tensor& y) { return ops::elementwise_pow(x, y); }

}  // namespace opwright::detail::recorded
