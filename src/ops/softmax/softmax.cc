#include "ops/common/op.h"
#include "ops/common/softmax_rows.h"

namespace opwright {

void infer_meta::SoftmaxInferMeta(In x, int axis, Out out) {
  normalize_axis(axis, x.rank());
  *out = x;
}

namespace kernels {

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
        const Paired<double> sums = paired_sums<T>(
            length, [=](int64_t i) { return Paired<T>{g[at + i] * y[at + i], y[at + i]}; },
            [=](int64_t i, int64_t count) { prefetch(dx, at + i, count); });
        const T mean = sums.first / divisor_for(sums.second);
        const auto ahead = [=](int64_t i, int64_t count) {
          prefetch(y, at + length + i, count);
          prefetch(g, at + length + i, count);
        };
        sweep(length, ahead, [=](int64_t i) { dx[at + i] = y[at + i] * (g[at + i] - mean); });
      }
    });
  });
  result.commit(ctx);
}
OPWRIGHT_INSTANTIATE(softmax_grad);

template <typename T>
void log_softmax(const Context& ctx, const Tensor& x, int axis, Tensor* out) {
  const Rows<T> xs(ctx, x, axis);
  OutputRows<T> result(ctx, out, axis);
  softmax_rows(xs, result.data, [&](int64_t row, T largest, double sum) {
    const int64_t length = xs.length;
    const T log_sum = log_of_sum(sum, result.data + row * length, length);
    vectorized([=, from = xs.data + row * length, to = result.data + row * length] {
      // Two subtractions, as a large element would swallow the logarithm if they were added first.
      OPWRIGHT_INDEPENDENT
      for (int64_t i = 0; i < length; ++i) to[i] = (from[i] - largest) - log_sum;
    });
  });
  result.commit(ctx);
}
OPWRIGHT_INSTANTIATE(log_softmax);

template <typename T>
void log_softmax_grad(const Context& ctx, const Tensor& out, const Tensor& out_grad, int axis,
                      Tensor* x_grad) {
  const Rows<T> ys(ctx, out, axis);
  const Rows<T> gs(ctx, out_grad, axis);
  OutputRows<T> result(ctx, x_grad, axis);
  const int64_t length = ys.length;
  // Short rows are taken together, so that exp runs on whole vectors.
  const int64_t batch = 2048 / std::max<int64_t>(length, 1) + 1;
  parallel_for(ys.count, grain_for(2 * length), [&](int64_t begin, int64_t end) {
    vectorized([=, y = ys.data, g = gs.data, dx = result.data] {
      for (int64_t first = begin; first < end; first += batch) {
        const int64_t stop = std::min(first + batch, end) * length;
        OPWRIGHT_INDEPENDENT
        for (int64_t i = first * length; i < stop; ++i) dx[i] = math::exp(y[i]);
        for (int64_t at = first * length; at < stop; at += length) {
          const Paired<double> sums =
              paired_sums<T>(length, [=](int64_t i) { return Paired<T>{g[at + i], dx[at + i]}; });
          const T total = sums.first / divisor_for(sums.second);
          OPWRIGHT_INDEPENDENT
          for (int64_t i = at; i < at + length; ++i) dx[i] = g[i] - dx[i] * total;
        }
      }
    });
  });
  result.commit(ctx);
}
OPWRIGHT_INSTANTIATE(log_softmax_grad);

}  // namespace kernels

void composite::softmax_grad(const Tensor& out, const Tensor& out_grad, int axis, Tensor* x_grad) {
  *x_grad = out * (out_grad - sum_along(out_grad * out, axis) / divisor_for(out, axis));
}

void composite::log_softmax_grad(const Tensor& out, const Tensor& out_grad, int axis,
                                 Tensor* x_grad) {
  const Tensor p = ops::exp(out);
  *x_grad = out_grad - p * (sum_along(out_grad, axis) / divisor_for(p, axis));
}

}  // namespace opwright
