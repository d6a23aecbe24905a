
#include "ops/common/dropout_mask.h"
#include "ops/common/op.h"

namespace opwright {

void infer_meta::DropoutInferMeta(In x, In seed_tensor, Scalar p, const std::string& mode, Out out,
                                  Out mask) {
  dropout_factor(p, false, mode);
  if (seed_tensor) {
    expect_indices("seed_tensor", seed_tensor);
    if (seed_tensor.numel() != 1) {
      throw ValueError("seed_tensor must hold one element, but has shape ", seed_tensor.shape());
    }
  }
  *out = x;
  *mask = MetaTensor(x.shape(), DType::uint8);
}

void infer_meta::DropoutGradInferMeta(In mask, In out_grad, Scalar p, const std::string& mode,
                                      Out x_grad) {
  dropout_factor(p, false, mode);
  expect_dtype("mask", mask, DType::uint8);
  expect_shape("out_grad", out_grad, mask.shape());
  *x_grad = out_grad;
}

namespace kernels {
namespace {

template <typename T>
void apply_mask(const T* x, const uint8_t* mask, T factor, int64_t count, T* out) {
  vectorized([=] {
    OPWRIGHT_INDEPENDENT
    for (int64_t i = 0; i < count; ++i) out[i] = kept_or_zero(mask[i], x[i] * factor);
  });
}

}  // namespace

template <typename T>
void dropout(const Context& ctx, const Tensor& x, const Tensor& seed_tensor, Scalar p, bool is_test,
             const std::string& mode, int seed, bool fix_seed, Tensor* out, Tensor* mask) {
  if (is_test) {
    ctx.fill(1, mask);
    return dropout_grad<T>(ctx, *mask, x, p, is_test, mode, out);
  }
  const DropoutMask source(dropout_seed(seed_tensor, seed, fix_seed), p.to<double>());
  const T factor = dropout_factor(p, is_test, mode);
  for_each_block<DropoutMask::kBlock>(x.numel(), [&](int64_t first, int64_t count) {
    uint8_t* kept = mask->data<uint8_t>() + first;
    source.draw(first, count, kept);
    apply_mask(x.data<T>() + first, kept, factor, count, out->data<T>() + first);
  });
}

template <typename T>
void dropout_grad(const Context&, const Tensor& mask, const Tensor& out_grad, Scalar p,
                  bool is_test, const std::string& mode, Tensor* x_grad) {
  const T factor = dropout_factor(p, is_test, mode);
  const T* g = out_grad.data<T>();
  T* dx = x_grad->data<T>();
  parallel_for(mask.numel(), grain_for(1), [&](int64_t begin, int64_t end) {
    if (is_test) {
      std::transform(g + begin, g + end, dx + begin, [=](T value) { return value * factor; });
    } else {
      apply_mask(g + begin, mask.data<uint8_t>() + begin, factor, end - begin, dx + begin);
    }
  });
}
OPWRIGHT_INSTANTIATE(dropout_grad);
OPWRIGHT_INSTANTIATE(dropout);

}  // namespace kernels

void composite::dropout_grad(const Tensor& mask, const Tensor& out_grad, Scalar p, bool is_test,
                             const std::string& mode, Tensor* x_grad) {
  const Tensor scaled = out_grad * dropout_factor(p, is_test, mode);
  *x_grad =
      is_test ? scaled : ops::where(ops::cast(mask, DType::boolean), scaled, constant(0, scaled));
}

}  // namespace opwright
