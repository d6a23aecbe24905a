// Each kernel here lines its operands' values up, and hands them to the dense formula.
#include <algorithm>
#include <cmath>
#include <iterator>

#include "ops/common/sparse.h"
#include "opwright/api.h"
#include "opwright/backward_api_base.h"
#include "opwright/op/sparse_abs.h"
#include "opwright/op/sparse_acos.h"
#include "opwright/op/sparse_acosh.h"
#include "opwright/op/sparse_add.h"
#include "opwright/op/sparse_asin.h"
#include "opwright/op/sparse_asinh.h"
#include "opwright/op/sparse_atan.h"
#include "opwright/op/sparse_atanh.h"
#include "opwright/op/sparse_divide.h"
#include "opwright/op/sparse_divide_scalar.h"
#include "opwright/op/sparse_expm1.h"
#include "opwright/op/sparse_full_like.h"
#include "opwright/op/sparse_isnan.h"
#include "opwright/op/sparse_leaky_relu.h"
#include "opwright/op/sparse_log1p.h"
#include "opwright/op/sparse_multiply.h"
#include "opwright/op/sparse_pow.h"
#include "opwright/op/sparse_relu.h"
#include "opwright/op/sparse_relu6.h"
#include "opwright/op/sparse_scale.h"
#include "opwright/op/sparse_sin.h"
#include "opwright/op/sparse_sinh.h"
#include "opwright/op/sparse_sqrt.h"
#include "opwright/op/sparse_square.h"
#include "opwright/op/sparse_subtract.h"
#include "opwright/op/sparse_tan.h"
#include "opwright/op/sparse_tanh.h"

namespace opwright::kernels {
namespace {

using namespace support;

void adopt(const Tensor& values, Tensor* out) { *out = Tensor::sparse(out->pattern(), values); }

// `gradient` takes the saved values, the incoming ones, and where the result goes.
template <typename Gradient>
void pull_back(const Context& ctx, const Tensor& saved, const Tensor& out_grad, Tensor* x_grad,
               const Gradient& gradient) {
  Tensor values;
  gradient(saved.values(), values_on(ctx, out_grad, saved.meta()), &values);
  adopt(values, x_grad);
}

void combine(const Context& ctx, const Tensor& x, const Tensor& y,
             Tensor (*dense)(const Tensor&, const Tensor&), Tensor* out) {
  Pattern pattern = out->pattern();
  if (!pattern) {
    const Keys& a = x.pattern().keys();
    const Keys& b = y.pattern().keys();
    Keys keys;
    std::set_union(a.begin(), a.end(), b.begin(), b.end(), std::back_inserter(keys));
    pattern = Pattern(x.layout(), x.pattern().shape(), std::move(keys), x.pattern().index_dtype());
  }
  const MetaTensor both(x.shape(), x.dtype(), pattern);
  *out = Tensor::sparse(pattern, dense(values_on(ctx, x, both), values_on(ctx, y, both)));
}

// Where each stored element of x lies in a dense tensor that is broadcast to it.
Keys broadcast_keys(const Tensor& x, const Shape& shape) {
  IntArray strides(x.rank() - shape.size(), 0);
  const IntArray own = contiguous_strides(shape);
  for (size_t i = 0; i < shape.size(); ++i) strides.push_back(shape[i] == 1 ? 0 : own[i]);
  return restride(x.meta(), strides);
}

}  // namespace

#define OPWRIGHT_VALUE_WISE(name)                                                            \
  template <typename T>                                                                      \
  void sparse_##name(const Context&, const Tensor& x, Tensor* out) {                         \
    adopt(api::name(x.values()), out);                                                       \
  }                                                                                          \
  OPWRIGHT_INSTANTIATE(sparse_##name);                                                       \
  template <typename T>                                                                      \
  void sparse_##name##_grad(const Context& ctx, const Tensor& saved, const Tensor& out_grad, \
                            Tensor* x_grad) {                                                \
    pull_back(ctx, saved, out_grad, x_grad, api::name##_grad);                               \
  }                                                                                          \
  OPWRIGHT_INSTANTIATE(sparse_##name##_grad)

OPWRIGHT_VALUE_WISE(abs);
OPWRIGHT_VALUE_WISE(acos);
OPWRIGHT_VALUE_WISE(acosh);
OPWRIGHT_VALUE_WISE(asin);
OPWRIGHT_VALUE_WISE(asinh);
OPWRIGHT_VALUE_WISE(atan);
OPWRIGHT_VALUE_WISE(atanh);
OPWRIGHT_VALUE_WISE(expm1);
OPWRIGHT_VALUE_WISE(log1p);
OPWRIGHT_VALUE_WISE(relu);
OPWRIGHT_VALUE_WISE(relu6);
OPWRIGHT_VALUE_WISE(sin);
OPWRIGHT_VALUE_WISE(sinh);
OPWRIGHT_VALUE_WISE(sqrt);
OPWRIGHT_VALUE_WISE(square);
OPWRIGHT_VALUE_WISE(tan);
OPWRIGHT_VALUE_WISE(tanh);

#define OPWRIGHT_VALUE_WISE_WITH_NUMBER(name)                                            \
  template <typename T>                                                                  \
  void sparse_##name(const Context&, const Tensor& x, double number, Tensor* out) {      \
    adopt(api::name(x.values(), number), out);                                           \
  }                                                                                      \
  OPWRIGHT_INSTANTIATE(sparse_##name);                                                   \
  template <typename T>                                                                  \
  void sparse_##name##_grad(const Context& ctx, const Tensor& x, const Tensor& out_grad, \
                            double number, Tensor* x_grad) {                             \
    pull_back(ctx, x, out_grad, x_grad,                                                  \
              [=](const Tensor& values, const Tensor& g, Tensor* result) {               \
                api::name##_grad(values, g, number, result);                             \
              });                                                                        \
  }                                                                                      \
  OPWRIGHT_INSTANTIATE(sparse_##name##_grad)

OPWRIGHT_VALUE_WISE_WITH_NUMBER(leaky_relu);
OPWRIGHT_VALUE_WISE_WITH_NUMBER(pow);

template <typename T>
void sparse_scale(const Context&, const Tensor& x, double scale, double bias, bool bias_after_scale,
                  Tensor* out) {
  adopt(api::scale(x.values(), scale, bias, bias_after_scale), out);
}
OPWRIGHT_INSTANTIATE(sparse_scale);

template <typename T>
void sparse_divide_scalar(const Context& ctx, const Tensor& x, double scalar, Tensor* out) {
  // The quotients may fit T where the number does not.
  const DType dtype = std::isnormal(static_cast<T>(scalar)) ? x.dtype() : DType::float64;
  const Tensor quotients = api::divide(x.values(), api::full({}, scalar, dtype, ctx.place()));
  adopt(ctx.contiguous(quotients, x.dtype()), out);
}
OPWRIGHT_INSTANTIATE(sparse_divide_scalar);

template <typename T>
void sparse_isnan(const Context&, const Tensor& x, Tensor* out) {
  adopt(api::isnan(x.values()), out);
}
OPWRIGHT_INSTANTIATE(sparse_isnan);

template <typename T>
void sparse_full_like(const Context& ctx, Scalar value, Tensor* out) {
  ctx.fill(value, out);
}
OPWRIGHT_INSTANTIATE(sparse_full_like);

template <typename T>
void sparse_add(const Context& ctx, const Tensor& x, const Tensor& y, Tensor* out) {
  if (y.pattern()) return combine(ctx, x, y, api::add, out);
  const Tensor sampled = blocks_at(ctx, y, y.rank(), broadcast_keys(x, y.shape()));
  adopt(api::add(x.values(), ctx.reshape(sampled, x.meta().values_shape())), out);
}
OPWRIGHT_INSTANTIATE(sparse_add);

template <typename T>
void sparse_add_grad(const Context& ctx, const Tensor& x, const Tensor& out_grad, Tensor* x_grad,
                     Tensor* y_grad) {
  if (x_grad) store_values(ctx, values_on(ctx, out_grad, x.meta()), x_grad);
  if (!y_grad) return;
  if (y_grad->pattern()) return store_values(ctx, values_on(ctx, out_grad, y_grad->meta()), y_grad);
  const Tensor g = values_on(ctx, out_grad, x.meta());
  const Keys keys = broadcast_keys(x, y_grad->shape());
  densify(ctx,
          assemble(ctx, Layout::sparse_coo, y_grad->shape(), keys, ctx.reshape(g, {g.numel()})),
          y_grad);
}
OPWRIGHT_INSTANTIATE(sparse_add_grad);

template <typename T>
void sparse_subtract(const Context& ctx, const Tensor& x, const Tensor& y, Tensor* out) {
  combine(ctx, x, y, api::subtract, out);
}
OPWRIGHT_INSTANTIATE(sparse_subtract);

template <typename T>
void sparse_subtract_grad(const Context& ctx, const Tensor& out_grad, Tensor* x_grad,
                          Tensor* y_grad) {
  if (x_grad) store_values(ctx, values_on(ctx, out_grad, x_grad->meta()), x_grad);
  if (y_grad) adopt(api::scale(values_on(ctx, out_grad, y_grad->meta()), -1), y_grad);
}
OPWRIGHT_INSTANTIATE(sparse_subtract_grad);

template <typename T>
void sparse_multiply(const Context& ctx, const Tensor& x, const Tensor& y, Tensor* out) {
  combine(ctx, x, y, api::multiply, out);
}
OPWRIGHT_INSTANTIATE(sparse_multiply);

template <typename T>
void sparse_multiply_grad(const Context& ctx, const Tensor& x, const Tensor& y,
                          const Tensor& out_grad, Tensor* x_grad, Tensor* y_grad) {
  const auto times = [&](const Tensor& other, Tensor* gradient) {
    const MetaTensor& own = gradient->meta();
    adopt(api::multiply(values_on(ctx, out_grad, own), values_on(ctx, other, own)), gradient);
  };
  if (x_grad) times(y, x_grad);
  if (y_grad) times(x, y_grad);
}
OPWRIGHT_INSTANTIATE(sparse_multiply_grad);

template <typename T>
void sparse_divide(const Context& ctx, const Tensor& x, const Tensor& y, Tensor* out) {
  combine(ctx, x, y, api::divide, out);
}
OPWRIGHT_INSTANTIATE(sparse_divide);

template <typename T>
void sparse_divide_grad(const Context& ctx, const Tensor& x, const Tensor& y, const Tensor& out,
                        const Tensor& out_grad, Tensor* x_grad, Tensor* y_grad) {
  for (Tensor* gradient : {x_grad, y_grad}) {
    if (!gradient) continue;
    const auto on = [&](const Tensor& tensor) { return values_on(ctx, tensor, gradient->meta()); };
    Tensor values;
    api::divide_grad(on(x), on(y), on(out), on(out_grad), -1,
                     gradient == x_grad ? &values : nullptr,
                     gradient == y_grad ? &values : nullptr);
    adopt(values, gradient);
  }
}
OPWRIGHT_INSTANTIATE(sparse_divide_grad);

}  // namespace opwright::kernels
