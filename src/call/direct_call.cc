// The checks on a call of a gradient function that does not come from autograd.
#include "opwright/detail/direct_call.h"

#include <utility>

#include "opwright/detail/call.h"

namespace opwright::detail {
namespace {

thread_local bool autograd_call = false;

template <typename Check>
void expect_each(const char* name, const TensorList& tensors, const MetaTensorList& expected,
                 Check check) {
  if (tensors.size() != expected.size()) {
    throw ValueError(name, " must hold ", expected.size(), " tensors, but holds ", tensors.size());
  }
  for (size_t i = 0; i < tensors.size(); ++i) {
    check(join(name, "[", i, "]").c_str(), tensors[i], expected[i]);
  }
}

}  // namespace

bool is_autograd_call() noexcept { return autograd_call; }

bool swap_autograd_call(bool on) noexcept { return std::exchange(autograd_call, on); }

void refuse_unchecked(const char* name, TensorArgument gradient) {
  for (const Tensor& member : gradient) {
    if (!member || autograd_call) continue;
    throw NotImplementedError(
        "only backward can call it, as nothing checks the shape of ", name,
        "; check that in its infer_meta, and add 'checks_shapes : true' to its entry");
  }
}

void refuse_if_deferred(const char* name, const Tensor& gradient, const MetaTensor& of) {
  if (of.is_deferred()) refuse_unchecked(name, gradient);
}

void refuse_if_deferred(const char* name, const TensorList& gradients, const MetaTensorList& of) {
  for (const MetaTensor& member : of) {
    if (member.is_deferred()) refuse_unchecked(name, gradients);
  }
}

void refuse_if_unlike(const char* name, TensorArgument gradient, TensorArgument saved) {
  for (const Tensor& member : gradient) {
    for (const Tensor& input : saved) {
      if (member && input && member.shape() != input.shape()) refuse_unchecked(name, member);
    }
  }
}

void expect_saved(const char* name, const Tensor& saved, const MetaTensor& expected) {
  if (!saved || !expected) return;
  if (!expected.is_deferred()) expect_shape(name, saved.meta(), expected.shape());
  if (is_floating(expected.dtype())) expect_floating(name, saved.meta());
}

void expect_gradient(const char* name, const Tensor& gradient, const MetaTensor& of) {
  if (!gradient) return;
  if (of && !of.is_deferred()) expect_shape(name, gradient.meta(), of.shape());
  expect_floating(name, gradient.meta());
  if (of && !is_floating(of.dtype())) {
    throw TypeError(name, " is the gradient of a result of ", of.dtype(),
                    ", but only floating results have one");
  }
}

void expect_saved(const char* name, const TensorList& saved, const MetaTensorList& expected) {
  if (saved.empty()) return;
  expect_each(name, saved, expected, [](const auto&... each) { expect_saved(each...); });
}

void expect_gradient(const char* name, const TensorList& gradients, const MetaTensorList& of) {
  expect_each(name, gradients, of, [](const auto&... each) { expect_gradient(each...); });
}

void expect_gradient(const char* name, const TensorList& gradients) {
  expect_gradient(name, gradients, MetaTensorList(gradients.size()));
}

void refuse_rule(const Op& op) {
  throw RuntimeError(op.name, ": its composite rule was left out: ", op.rule_fault);
}

MetaTensor broadcast_meta(std::initializer_list<TensorArgument> inputs) {
  Shape shape;
  DType dtype = DType::undefined;
  for (const TensorArgument& input : inputs) {
    shape = broadcast_shapes(shape, input.tensor().shape());
    dtype = promote(dtype, input.tensor().dtype());
  }
  return MetaTensor(std::move(shape), dtype);
}

size_t refuse_length(const Op& op, const char* output) {
  throw NotImplementedError(op.name, ": only an eager backward pass knows the length of ", output,
                            "; add the input that gives it to the entry's 'args'");
}

}  // namespace opwright::detail
