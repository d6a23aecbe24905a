#include "opwright/detail/formula_ops.h"

#include <cmath>
#include <cstring>

#include "opwright/context.h"
#include "opwright/detail/formula_functions.h"
#include "opwright/detail/node.h"
#include "opwright/detail/sweeps.h"
#include "opwright/detail/thread_state.h"
#include "opwright/dygraph_functions.h"
#include "opwright/math.h"
#include "opwright/vectorized.h"

namespace opwright::detail::recorded {
namespace {

constexpr TensorSpec kZeroInputs[] = {{"x", kDifferentiable}, {"inputs", kList | kZeroGrad}};
constexpr TensorSpec kZeroOutputs[] = {{"out", kGradientTaken}};
constexpr Op kZeroOp{"opwright", "a formula's rule", 0, kZeroInputs, {}, kZeroOutputs};

class ZeroGradientNode final : public Node {
  void apply(NodeCall& call) override { *call.input_grad(0) = call.output_grad(0); }
};

// Of an input that was saved only for its shape, there is nothing to convert.
bool is_narrow(const Tensor& input) {
  if (!input || input.dtype() != DType::float32) return false;
  return impl(input).storage || impl(input).proxy || input.place() == Place::meta();
}

// A traced graph may be differentiated later, whatever its example inputs require.
bool may_be_differentiated(const Tensor& x) {
  return x.requires_grad() || (thread_state().mode & kTracing);
}

template <typename T>
bool all_finite(const Tensor& tensor) {
  const Tensor packed = Context().contiguous(tensor);
  return vectorized([values = packed.data<T>(), count = packed.numel()] {
    int others = 0;
    for (int64_t i = 0; i < count; ++i) others |= !math::isfinite(values[i]);
    return !others;
  });
}

// A rule computes in floats, which stand for the whole numbers that they hold.
Tensor on_bits(Tensor (*op)(const Tensor&, const Tensor&), const Tensor& x, const Tensor& y) {
  const Tensor a = ops::cast(x, DType::int64), b = ops::cast(y, DType::int64);
  const Tensor result = ops::cast(op(a, b), promote(x.dtype(), y.dtype()));
  return ops::where(ops::logical_and(a == x, b == y), result, constant(NAN, result));
}

}  // namespace

bool is_at_hand(const Tensor& tensor) {
  return tensor.place() == Place::cpu() && impl(tensor).has_dense_data() && !impl(tensor).proxy;
}

Numbers::Numbers(std::initializer_list<TensorArgument> inputs) {
  for (const TensorArgument& input : inputs) {
    if (!input.tensor()) continue;
    dtype_ = promote(dtype_, input.tensor().dtype());
    place_ = input.tensor().place();
    can_widen_ |= is_narrow(input.tensor());
  }
}

Tensor Numbers::operator()(double value) const { return ops::full({}, value, dtype_, place_); }
Tensor Numbers::truth(bool value) const { return ops::full({}, value, DType::boolean, place_); }
Tensor Numbers::from_truth(const Tensor& truth) const { return ops::cast(truth, dtype_); }

Tensor Numbers::widen(const Tensor& input) {
  return is_narrow(input) ? ops::cast(input, DType::float64) : input;
}

const Tensor& Numbers::watch(const Tensor& value) {
  if (!overflowed_ && is_at_hand(value)) {
    overflowed_ = value.dtype() == DType::float32   ? !all_finite<float>(value)
                  : value.dtype() == DType::float64 ? !all_finite<double>(value)
                                                    : false;
  }
  return value;
}

const Tensor& Numbers::watch_sum(const Tensor& value) {
  if (value.dtype() == DType::float32 && is_at_hand(value)) {
    overflowed_ |= !is_trusted(value, DType::float32, kLargestSafeSum);
  }
  return value;
}

bool Numbers::overflowed(std::initializer_list<Tensor*> outputs) {
  for (const Tensor* output : outputs) {
    if (output && !is_at_hand(watch(*output))) return false;
  }
  return overflowed_;
}

Tensor select(const Tensor& condition, const Tensor& x, const Tensor& y) {
  return ops::where(condition, x, y);
}

Tensor gate(const Tensor& condition, const Tensor& x) {
  return may_be_differentiated(x) ? ops::where(condition, x, x.detach()) : x;
}

Tensor gate_not(const Tensor& condition, const Tensor& x) {
  return may_be_differentiated(x) ? ops::where(condition, x.detach(), x) : x;
}

Tensor idle(const Tensor& gradient, const Tensor& product) {
  return ops::logical_and(gradient == 0, ops::isnan(product));
}

Tensor idle_at_any_order(const Tensor& gradient, const Tensor& idle) {
  return may_be_differentiated(gradient) ? idle : gradient == 0;
}

Tensor unused(const Tensor& gradient) {
  return may_be_differentiated(gradient) ? gradient < gradient : gradient == 0;
}

void copy_each(std::initializer_list<Tensor*> outputs) {
  for (Tensor* output : outputs) {
    if (output) *output = ops::assign(*output);
  }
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

Tensor normal_cdf(const Tensor& x) { return ops::erfc(x * -M_SQRT1_2) * 0.5; }
Tensor normal_pdf(const Tensor& x) { return ops::exp(x * -0.5 * x) * (1 / std::sqrt(2 * M_PI)); }

Tensor pow(const Tensor& x, const Tensor& y) { return ops::elementwise_pow(x, y); }

OPWRIGHT_DEFINE_BINARY(remainder)
OPWRIGHT_DEFINE_BINARY(floor_divide)
Tensor bitwise_and(const Tensor& x, const Tensor& y) { return on_bits(ops::bitwise_and, x, y); }
Tensor bitwise_or(const Tensor& x, const Tensor& y) { return on_bits(ops::bitwise_or, x, y); }
Tensor bitwise_xor(const Tensor& x, const Tensor& y) { return on_bits(ops::bitwise_xor, x, y); }
OPWRIGHT_DEFINE_BINARY(copysign)

OPWRIGHT_DEFINE_UNARY(lgamma)
OPWRIGHT_DEFINE_UNARY(digamma)
OPWRIGHT_DEFINE_UNARY(erfinv)
OPWRIGHT_DEFINE_UNARY(i0)
OPWRIGHT_DEFINE_UNARY(i0e)
OPWRIGHT_DEFINE_UNARY(i1)
OPWRIGHT_DEFINE_UNARY(i1e)
Tensor trigamma(const Tensor& x) { return ops::polygamma(x, 1); }
Tensor polygamma(double order, const Tensor& x) { return ops::polygamma(x, int(order)); }

}  // namespace opwright::detail::recorded

namespace opwright::math {

void expect_divisor(const char* name, const Tensor& divisor) {
  if (!divisor || divisor.numel() == 0) return;
  const Tensor truths = Context().contiguous(divisor, DType::boolean);
  if (std::memchr(truths.data<bool>(), 0, truths.numel())) expect_divisor(name, 0.0);
}

void expect_divisor(const char* name, double divisor) {
  if (divisor == 0) throw ValueError(name, " holds a zero, which integers cannot be divided by");
}

}  // namespace opwright::math
