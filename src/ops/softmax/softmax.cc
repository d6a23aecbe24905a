#include "ops/common/op.h"
#include "ops/common/softmax_rows.h"
#include "opwright/convert.h"

namespace opwright {

void infer_meta::SoftmaxInferMeta(In x, int axis, Out out) {
  normalize_axis(axis, x.rank());
  *out = x;
}

namespace kernels {
namespace {

template <typename T>
void softmax_of_rows(const T* x, int64_t count, int64_t length, T* out) {
  softmax_rows(x, count, length, out, [](int64_t, T, double) {});
}

// For rows that must be widened, or whose elements are a few apart. They pass through a buffer.
template <typename T>
void softmax_of_gathered_rows(const T* x, AxisSplit split, T* out) {
  const int64_t length = split.size, step = split.inner;
  const int64_t batch = 4096 / length + 1;
  parallel_for(split.outer * step, grain_for(2 * length), [&](int64_t begin, int64_t end) {
    std::vector<Widened<T>> buffer(std::min(batch, end - begin) * length);
    for (int64_t first = begin; first < end; first += batch) {
      const int64_t rows = std::min(batch, end - first);
      const auto for_each_run = [&](const auto& move) {
        if (step == 1) return move(first * length, rows * length, buffer.data());
        for (int64_t row = first; row < first + rows; ++row) {
          move(row / step * length * step + row % step, length, &buffer[(row - first) * length]);
        }
      };
      for_each_run([&](int64_t at, int64_t count, auto* to) { widen(x + at, count, to, step); });
      softmax_of_rows(buffer.data(), rows, length, buffer.data());
      for_each_run(
          [&](int64_t at, int64_t count, auto* from) { narrow(from, count, out + at, step); });
    }
  });
}

constexpr int64_t kSoftmaxColumns = 512;

// Down each of at most kSoftmaxColumns adjacent columns, with a lane for each.
template <typename T>
void softmax_of_columns(const T* x, int64_t rows, int64_t columns, int64_t stride, T* out) {
  using Sum = Widened<T>;
  // Exponentials that were stored in 16 bits would be rounded twice, so they are computed again.
  constexpr bool kStores = std::is_floating_point_v<T>;
  Sum largest[kSoftmaxColumns], factors[kSoftmaxColumns], buffer[kSoftmaxColumns];
  double sums[kSoftmaxColumns];
  vectorized([=, largest = +largest, factors = +factors, buffer = +buffer, sums = +sums] {
    const auto read = [=](int64_t row) -> const Sum* {
      if constexpr (kStores) return x + row * stride;
      widen(x + row * stride, columns, buffer);
      return buffer;
    };
    const auto exponentials = [=](int64_t row) {
      const Sum* from = read(row);
      Sum* to = buffer;
      if constexpr (kStores) to = out + row * stride;
      OPWRIGHT_INDEPENDENT
      for (int64_t i = 0; i < columns; ++i) to[i] = math::exp(from[i] - largest[i]);
      return to;
    };
    std::fill_n(largest, columns, -INFINITY);
    std::fill_n(sums, columns, 0);
    for (int64_t row = 0; row < rows; ++row) {
      const Sum* from = read(row);
      OPWRIGHT_INDEPENDENT
      for (int64_t i = 0; i < columns; ++i)
        largest[i] = from[i] > largest[i] ? from[i] : largest[i];
    }
    for (int64_t row = 0; row < rows; ++row) {
      const Sum* terms = exponentials(row);
      OPWRIGHT_INDEPENDENT
      for (int64_t i = 0; i < columns; ++i) sums[i] += terms[i];
    }
    for (int64_t i = 0; i < columns; ++i) factors[i] = 1 / static_cast<Sum>(sums[i]);
    for (int64_t row = 0; row < rows; ++row) {
      Sum* terms;
      if constexpr (kStores) {
        terms = out + row * stride;
      } else {
        terms = exponentials(row);
      }
      OPWRIGHT_INDEPENDENT
      for (int64_t i = 0; i < columns; ++i) terms[i] *= factors[i];
      if constexpr (!kStores) narrow(terms, columns, out + row * stride);
    }
  });
}

}  // namespace

// `out` may be `x`.
template <typename T>
void softmax(const Context&, const Tensor& x, int axis, Tensor* out) {
  if (x.numel() == 0) return;
  const AxisSplit split = split_at_axis(x.shape(), axis);
  const T* from = x.data<T>();
  T* to = out->data<T>();
  if constexpr (std::is_floating_point_v<T>) {
    if (split.inner == 1) return softmax_of_rows(from, split.outer, split.size, to);
  }
  const int64_t fewest_columns = is_16bit(x.dtype()) ? 64 : kFoldLanes;
  if (split.inner < fewest_columns) return softmax_of_gathered_rows(from, split, to);
  const int64_t tiles = (split.inner + kSoftmaxColumns - 1) / kSoftmaxColumns;
  const int64_t grain = grain_for(2 * split.size * split.inner / tiles);
  parallel_for(split.outer * tiles, grain, [&](int64_t begin, int64_t end) {
    for (int64_t task = begin; task < end; ++task) {
      const int64_t column = task % tiles * kSoftmaxColumns;
      const int64_t at = task / tiles * split.size * split.inner + column;
      softmax_of_columns(from + at, split.size, std::min(kSoftmaxColumns, split.inner - column),
                         split.inner, to + at);
    }
  });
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
  softmax_rows(xs.data, xs.count, xs.length, result.data, [&](int64_t row, T largest, double sum) {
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
