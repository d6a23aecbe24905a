// The squared_norm of `opwright new`, as a torch extension: the same kernels, checks and rule.
// These headers compile much faster than the usual <torch/extension.h>.
#include <ATen/Dispatch.h>
#include <ATen/TensorOperators.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/empty_like.h>
#include <torch/csrc/autograd/custom_function.h>
#include <torch/csrc/utils/pybind.h>

using at::Tensor;
using torch::autograd::AutogradContext;
using torch::autograd::variable_list;

static std::vector<int64_t> output_shape(const Tensor& x) {
  TORCH_CHECK(x.is_cpu(), "squared_norm: x must be on the CPU");
  TORCH_CHECK(x.dim() > 0, "squared_norm: x needs an axis, but has shape ", x.sizes());
  std::vector<int64_t> shape = x.sizes().vec();
  shape.back() = 1;
  return shape;
}

static Tensor squared_norm(const Tensor& input) {
  const Tensor x = input.contiguous();
  Tensor out = at::empty(output_shape(x), x.options());
  AT_DISPATCH_FLOATING_TYPES(x.scalar_type(), "squared_norm", [&] {
    const int64_t length = x.size(-1);
    const scalar_t* values = x.data_ptr<scalar_t>();
    scalar_t* sums = out.data_ptr<scalar_t>();
    for (int64_t row = 0; row < out.numel(); ++row, values += length) {
      scalar_t sum = 0;
      for (int64_t i = 0; i < length; ++i) sum += values[i] * values[i];
      sums[row] = sum;
    }
  });
  return out;
}

static Tensor squared_norm_grad(const Tensor& input, const Tensor& grad) {
  TORCH_CHECK(grad.sizes() == output_shape(input), "squared_norm_grad: out_grad has a wrong shape");
  if (at::GradMode::is_enabled() && (input.requires_grad() || grad.requires_grad())) {
    return 2 * input * grad;
  }
  const Tensor x = input.contiguous(), out_grad = grad.contiguous();
  Tensor x_grad = at::empty_like(x);
  AT_DISPATCH_FLOATING_TYPES(x.scalar_type(), "squared_norm_grad", [&] {
    const int64_t length = x.size(-1);
    const scalar_t* values = x.data_ptr<scalar_t>();
    const scalar_t* incoming = out_grad.data_ptr<scalar_t>();
    scalar_t* result = x_grad.data_ptr<scalar_t>();
    for (int64_t row = 0; row < out_grad.numel(); ++row, values += length, result += length) {
      for (int64_t i = 0; i < length; ++i) result[i] = 2 * values[i] * incoming[row];
    }
  });
  return x_grad;
}

struct SquaredNorm : torch::autograd::Function<SquaredNorm> {
  static Tensor forward(AutogradContext* context, const Tensor& x) {
    context->save_for_backward({x});
    return squared_norm(x);
  }
  static variable_list backward(AutogradContext* context, const variable_list& grads) {
    return {squared_norm_grad(context->get_saved_variables()[0], grads[0])};
  }
};

PYBIND11_MODULE(TORCH_EXTENSION_NAME, module) {
  module.def("squared_norm", [](const Tensor& x) { return SquaredNorm::apply(x); }, py::arg("x"));
  module.def("squared_norm_grad", &squared_norm_grad, py::arg("x"), py::arg("out_grad"));
}
