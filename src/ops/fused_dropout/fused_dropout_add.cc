#include "ops/common/dropout_mask.h"
#include "ops/common/op.h"

namespace opwright {

void infer_meta::FusedDropoutAddInferMeta(In x, In y, In seed_tensor, Scalar p,
                                          const std::string& mode, Out out, Out seed_offset) {
  expect_floating("x", x);
  expect_floats("y", y, x.shape());
  MetaTensor mask;
  DropoutInferMeta(x, seed_tensor, p, mode, out, &mask);
  *seed_offset = MetaTensor({2}, DType::int64);
}

void infer_meta::FusedDropoutAddGradInferMeta(In seed_offset, In out_grad, Scalar p,
                                              const std::string& mode, Out x_grad, Out y_grad) {
  dropout_factor(p, false, mode);
  expect_dtype("seed_offset", seed_offset, DType::int64);
  expect_shape("seed_offset", seed_offset, {2});
  *x_grad = *y_grad = out_grad;
}

namespace kernels {

template <typename T>
void fused_dropout_add(const Context&, const Tensor& x, const Tensor& y, const Tensor& seed_tensor,
                       Scalar p, bool is_test, const std::string& mode, int seed, bool fix_seed,
                       Tensor* out, Tensor* seed_offset) {
  int64_t* state = seed_offset->data<int64_t>();
  state[0] = is_test ? 0 : dropout_seed(seed_tensor, seed, fix_seed);
  state[1] = 0;
  const DropoutMask mask(state[0], is_test ? 0 : p.to<double>());
  const T factor = dropout_factor(p, is_test, mode);
  for_each_block<DropoutMask::kBlock>(x.numel(), [&](int64_t first, int64_t count) {
    uint8_t kept[DropoutMask::kBlock];
    mask.draw(first, count, kept);
    const T* a = x.data<T>() + first;
    const T* b = y.data<T>() + first;
    T* sums = out->data<T>() + first;
    vectorized([=, kept = +kept] {
      OPWRIGHT_INDEPENDENT
      for (int64_t i = 0; i < count; ++i) sums[i] = kept_or_zero(kept[i], a[i] * factor) + b[i];
    });
  });
}
OPWRIGHT_INSTANTIATE(fused_dropout_add);

template <typename T>
void fused_dropout_add_grad(const Context& ctx, const Tensor& seed_offset, const Tensor& out_grad,
                            Scalar p, bool is_test, const std::string& mode, Tensor* x_grad,
                            Tensor* y_grad) {
  if (!x_grad) return ctx.copy(out_grad, y_grad);
  const int64_t* state = seed_offset.data<int64_t>();
  const DropoutMask mask(static_cast<uint64_t>(state[0]) + state[1], is_test ? 0 : p.to<double>());
  const T factor = dropout_factor(p, is_test, mode);
  for_each_block<DropoutMask::kBlock>(out_grad.numel(), [&](int64_t first, int64_t count) {
    uint8_t kept[DropoutMask::kBlock];
    mask.draw(first, count, kept);
    const T* g = out_grad.data<T>() + first;
    T* dx = x_grad->data<T>() + first;
    T* dy = y_grad ? y_grad->data<T>() + first : nullptr;
    vectorized([=, kept = +kept] {
      OPWRIGHT_INDEPENDENT
      for (int64_t i = 0; i < count; ++i) {
        const T incoming = g[i];
        dx[i] = kept_or_zero(kept[i], incoming * factor);
        if (dy) dy[i] = incoming;
      }
    });
  });
}
OPWRIGHT_INSTANTIATE(fused_dropout_add_grad);

}  // namespace kernels

void composite::fused_dropout_add_grad(const Tensor& seed_offset, const Tensor& out_grad, Scalar p,
                                       bool is_test, const std::string& mode, bool /*fix_seed*/,
                                       Tensor* x_grad, Tensor* y_grad) {
  if (x_grad) *x_grad = ops::dropout(out_grad, ops::sum(seed_offset), p, is_test, mode, 0, false);
  if (y_grad) *y_grad = out_grad;
}

}  // namespace opwright
