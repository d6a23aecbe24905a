#include "opwright/op/softmax.h"

#include "support/softmax_rows.h"

namespace opwright::kernels {

using namespace support;

template <typename T>
void softmax(const Context& ctx, const Tensor& x, int axis, Tensor* out) {
  OutputRows<T> result(ctx, out, axis);
  softmax_rows(Rows<T>(ctx, x, axis), result.data, [](int64_t, T, double) {});
  result.commit(ctx);
}
OPWRIGHT_INSTANTIATE(softmax);

template <typename T>
void softmax_grad(const Context& ctx, const Tensor& out, const Tensor& out_grad, int axis,
                  Tensor* x_grad) {
  const Rows<T> ys(ctx, out, axis);
  const Rows<T> gs(ctx, out_grad, axis);
  OutputRows<T> result(ctx, x_grad, axis);
  const int64_t length = ys.length;
  parallel_for(ys.count, grain_for(length), [&](int64_t begin, int64_t end) {
    vectorized([=, y = ys.data, g = gs.data, dx = result.data] {
      for (int64_t at = begin * length; at < end * length; at += length) {
        const T mean = sum_of<T>(length, [=](int64_t i) { return g[at + i] * y[at + i]; });
        OPWRIGHT_INDEPENDENT
        for (int64_t i = at; i < at + length; ++i) dx[i] = y[i] * (g[i] - mean);
      }
    });
  });
  result.commit(ctx);
}
OPWRIGHT_INSTANTIATE(softmax_grad);

}  // namespace opwright::kernels
