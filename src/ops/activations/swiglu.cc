#include "ops/common/op.h"

namespace opwright {

void infer_meta::SwiGLUInferMeta(In x, In y, Out out) {
  expect_floating("x", x);
  Shape shape = x.shape();
  if (y) {
    expect_floating("y", y);
    expect_shape("y", y, shape);
  } else if (shape.empty() || shape.back() % 2 != 0) {
    throw ValueError("without y, x needs a last axis of even size, but has shape ", shape);
  } else {
    shape.back() /= 2;
  }
  *out = MetaTensor(shape, promote(x.dtype(), y.dtype()));
}

namespace kernels {
namespace {

// Calls body(gate, value, result, count) on runs that cover the result. The first three are where
// the run starts in x, in y (or in x again, if there is no y), and in the result.
template <typename Body>
void for_each_run(const Tensor& result, bool has_y, const Body& body) {
  const int64_t width = has_y ? result.numel() : result.dim(-1);
  const int64_t gap = has_y ? 0 : width;
  parallel_for(result.numel(), grain_for(2), [&](int64_t begin, int64_t end) {
    vectorized([=] {
      for (int64_t at = begin, row = begin / width; at < end; at = ++row * width) {
        const int64_t gate = at + row * gap;
        body(gate, gate + gap, at, std::min(end, (row + 1) * width) - at);
      }
    });
  });
}

}  // namespace

template <typename T>
void swiglu(const Context&, const Tensor& x, const Tensor& y, Tensor* out) {
  const T* gates = x.data<T>();
  const T* values = (y ? y : x).data<T>();
  T* results = out->data<T>();
  for_each_run(*out, y.defined(), [=](int64_t gate, int64_t value, int64_t result, int64_t count) {
    OPWRIGHT_INDEPENDENT
    for (int64_t i = 0; i < count; ++i) {
      results[result + i] = gates[gate + i] * math::sigmoid(gates[gate + i]) * values[value + i];
    }
  });
}
OPWRIGHT_INSTANTIATE(swiglu);

template <typename T>
void swiglu_grad(const Context&, const Tensor& x, const Tensor& y, const Tensor& out_grad,
                 Tensor* x_grad, Tensor* y_grad) {
  const T* gates = x.data<T>();
  const T* values = (y ? y : x).data<T>();
  const T* g = out_grad.data<T>();
  T* gate_grads = x_grad ? x_grad->data<T>() : nullptr;
  T* value_grads = !y ? gate_grads : y_grad ? y_grad->data<T>() : nullptr;
  const auto run = [=](int64_t gate, int64_t value, int64_t result, int64_t count) {
    if (gate_grads) {
      OPWRIGHT_INDEPENDENT
      for (int64_t i = 0; i < count; ++i) {
        const T a = gates[gate + i];
        const T s = math::sigmoid(a);
        gate_grads[gate + i] = g[result + i] * (values[value + i] * (s * (1 + a * (1 - s))));
      }
    }
    if (value_grads) {
      OPWRIGHT_INDEPENDENT
      for (int64_t i = 0; i < count; ++i) {
        value_grads[value + i] = g[result + i] * (gates[gate + i] * math::sigmoid(gates[gate + i]));
      }
    }
  };
  for_each_run(out_grad, y.defined(), run);
}
OPWRIGHT_INSTANTIATE(swiglu_grad);

}  // namespace kernels

void composite::swiglu_grad(const Tensor& x, const Tensor& y, const Tensor& out_grad,
                            Tensor* x_grad, Tensor* y_grad) {
  if (y) {
    const Tensor s = ops::sigmoid(x);
    if (x_grad) *x_grad = out_grad * (y * (s * (1 + x * (1 - s))));
    if (y_grad) *y_grad = out_grad * (x * s);
    return;
  }
  const int64_t last = x.rank() - 1;
  const int64_t half = out_grad.dim(last);
  const auto part = [&](int64_t start) {
    return ops::slice(x, {last}, {start}, {start + half}, {}, {});
  };
  TensorList grads(2);
  swiglu_grad(part(0), part(half), out_grad, &grads[0], &grads[1]);
  *x_grad = ops::concat(grads, last);
}

}  // namespace opwright
