// Each kernel here lines its two operands' values up, and hands them to the dense formula.
#include <algorithm>
#include <iterator>

#include "ops/common/sparse.h"
#include "opwright/api.h"
#include "opwright/backward_api_base.h"
#include "opwright/op/sparse_add.h"
#include "opwright/op/sparse_divide.h"
#include "opwright/op/sparse_multiply.h"
#include "opwright/op/sparse_subtract.h"

namespace opwright::kernels {
namespace {

using namespace support;

void adopt(const Tensor& values, Tensor* out) { *out = Tensor::sparse(out->pattern(), values); }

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
