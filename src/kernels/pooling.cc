// Both data formats are seen as planes of [height, width, depth], where NCHW has a depth of one.
#include <algorithm>
#include <vector>

#include "opwright/math.h"
#include "opwright/op/max_pool2d_with_index.h"
#include "opwright/op/pool2d.h"
#include "support/sliding.h"
#include "support/sources.h"

namespace opwright::kernels {
namespace {

using namespace support;

struct Window {
  Span span;
  double divisor;  // a mean's is its row's times its column's
};

std::vector<Window> list_windows(const Windows& windows, Pooled result) {
  std::vector<Window> list(windows.count);
  for (int64_t i = 0; i < windows.count; ++i) {
    const Span span = windows.span(i);
    const Span counted = result == Pooled::mean_with_padding ? windows.padded_span(i) : span;
    list[i] = {span, static_cast<double>(counted.size())};
  }
  return list;
}

struct Planes {
  explicit Planes(const Pooling& pooling)
      : depth(pooling.in.channels_last ? pooling.in.channels : 1),
        count(pooling.in.batch * pooling.in.channels / depth),
        line(pooling.in.width * depth),
        in_size(pooling.in.height * line),
        out_size(pooling.out.height * pooling.out.width * depth),
        rows(list_windows(pooling.rows, pooling.result)),
        columns(list_windows(pooling.columns, pooling.result)) {}

  template <typename Body>
  void in_parallel(const Body& body) const {
    parallel_for(count, grain_for(in_size + 4 * out_size), body);
  }

  const int64_t depth;
  const int64_t count;
  const int64_t line;  // the elements in a row of the input
  const int64_t in_size;
  const int64_t out_size;
  const std::vector<Window> rows;
  const std::vector<Window> columns;
};

// Combines each window's rows first, in whole vectors, and then its columns.
template <typename Total, typename T, typename Combine, typename Finish>
void fold_windows(const Planes& planes, const T* x, Total identity, Combine combine, Finish finish,
                  T* out) {
  planes.in_parallel([&](int64_t begin, int64_t end) {
    std::vector<Total> buffer(planes.line + planes.depth);
    vectorized([=, &planes, depth = planes.depth, line = planes.line, totals = buffer.data()] {
      T* to = out + begin * planes.out_size;
      for (int64_t plane = begin; plane < end; ++plane) {
        for (const Window row : planes.rows) {
          std::fill_n(totals, line, identity);
          for (int64_t y = row.span.begin; y < row.span.end; ++y) {
            const T* from = x + plane * planes.in_size + y * line;
            OPWRIGHT_INDEPENDENT
            for (int64_t i = 0; i < line; ++i) totals[i] = combine(totals[i], from[i]);
          }
          for (const Window column : planes.columns) {
            const double divisor = row.divisor * column.divisor;
            if (depth == 1) {
              Total total = identity;
              for (int64_t at = column.span.begin; at < column.span.end; ++at)
                total = combine(total, totals[at]);
              *to++ = finish(total, divisor);
              continue;
            }
            Total* pixel = totals + line;
            std::fill_n(pixel, depth, identity);
            for (int64_t at = column.span.begin; at < column.span.end; ++at) {
              OPWRIGHT_INDEPENDENT
              for (int64_t i = 0; i < depth; ++i)
                pixel[i] = combine(pixel[i], totals[at * depth + i]);
            }
            for (int64_t i = 0; i < depth; ++i) *to++ = finish(pixel[i], divisor);
          }
        }
      }
    });
  });
}

// Calls found(slot, start, offset) for each slot of the output: the window's largest element is at
// x[start + offset], where `start` is its plane's. The first of ties wins, and the last NaN.
template <typename T, typename Found>
void find_largest(const Planes& planes, const T* x, Found found) {
  planes.in_parallel([&](int64_t begin, int64_t end) {
    const int64_t depth = planes.depth;
    const int64_t line = planes.line;
    int64_t slot = begin * planes.out_size;
    for (int64_t start = begin * planes.in_size; start < end * planes.in_size;
         start += planes.in_size) {
      for (const Window row : planes.rows) {
        for (const Window column : planes.columns) {
          const int64_t width = column.span.size() * depth;
          for (int64_t channel = 0; channel < depth; ++channel) {
            int64_t first = row.span.begin * line + column.span.begin * depth + channel;
            int64_t best = first;
            T largest = -__builtin_inf();
            for (int64_t y = row.span.begin; y < row.span.end; ++y, first += line) {
              for (int64_t at = first; at < first + width; at += depth) {
                // Arithmetic instead of branches, which random data would defeat.
                const T value = x[start + at];
                best += (at - best) & -static_cast<int64_t>(value > largest);
                largest = value > largest ? value : largest;
                if (__builtin_expect(value != value, false)) {
                  best = at;
                  largest = value;
                }
              }
            }
            found(slot++, start, best);
          }
        }
      }
    }
  });
}

// The adjoint of fold_windows for a mean: spreads over the columns first, and then over the rows.
template <typename T>
void spread_means(const Planes& planes, const T* out_grad, T* x_grad) {
  planes.in_parallel([&](int64_t begin, int64_t end) {
    std::vector<T> buffer(planes.line);
    vectorized([=, &planes, depth = planes.depth, line = planes.line, shares = buffer.data()] {
      const T* g = out_grad + begin * planes.out_size;
      for (int64_t plane = begin; plane < end; ++plane) {
        for (const Window row : planes.rows) {
          std::fill_n(shares, line, 0);
          for (const Window column : planes.columns) {
            const T divisor = row.divisor * column.divisor;
            if (depth == 1) {
              const T share = *g / divisor;
              for (int64_t at = column.span.begin; at < column.span.end; ++at) shares[at] += share;
            } else {
              for (int64_t at = column.span.begin; at < column.span.end; ++at) {
                OPWRIGHT_INDEPENDENT
                for (int64_t i = 0; i < depth; ++i) shares[at * depth + i] += g[i] / divisor;
              }
            }
            g += depth;
          }
          for (int64_t y = row.span.begin; y < row.span.end; ++y) {
            T* to = x_grad + plane * planes.in_size + y * line;
            OPWRIGHT_INDEPENDENT
            for (int64_t i = 0; i < line; ++i) to[i] += shares[i];
          }
        }
      }
    });
  });
}

}  // namespace

template <typename T>
void pool2d(const Context&, const Tensor& x, const IntArray& kernel_size, const IntArray& strides,
            const IntArray& paddings, bool ceil_mode, bool exclusive,
            const std::string& data_format, const std::string& pooling_type, bool global_pooling,
            bool adaptive, const std::string& padding_algorithm, Tensor* out) {
  if (out->numel() == 0) return;
  const Pooling pooling =
      read_pooling(x.shape(), kernel_size, strides, paddings, ceil_mode, exclusive, data_format,
                   pooling_type, global_pooling, adaptive, padding_algorithm);
  if (pooling.result == Pooled::largest) {
    fold_windows<T>(
        Planes(pooling), x.data<T>(), -__builtin_inf(),
        [](T largest, T value) { return math::maximum(largest, value); },
        [](T largest, double) { return largest; }, out->data<T>());
  } else {
    fold_windows<double>(
        Planes(pooling), x.data<T>(), 0, [](double sum, double value) { return sum + value; },
        [](double sum, double divisor) { return static_cast<T>(sum / divisor); }, out->data<T>());
  }
}
OPWRIGHT_INSTANTIATE(pool2d);

template <typename T>
void pool2d_grad(const Context& ctx, const Tensor& x, const Tensor& out_grad,
                 const IntArray& kernel_size, const IntArray& strides, const IntArray& paddings,
                 bool ceil_mode, bool exclusive, const std::string& data_format,
                 const std::string& pooling_type, bool global_pooling, bool adaptive,
                 const std::string& padding_algorithm, Tensor* x_grad) {
  ctx.fill(0, x_grad);
  if (out_grad.numel() == 0) return;
  const Pooling pooling =
      read_pooling(x.shape(), kernel_size, strides, paddings, ceil_mode, exclusive, data_format,
                   pooling_type, global_pooling, adaptive, padding_algorithm);
  const T* g = out_grad.data<T>();
  T* dx = x_grad->data<T>();
  if (pooling.result != Pooled::largest) return spread_means(Planes(pooling), g, dx);
  find_largest(Planes(pooling), x.data<T>(),
               [=](int64_t slot, int64_t start, int64_t offset) { dx[start + offset] += g[slot]; });
}
OPWRIGHT_INSTANTIATE(pool2d_grad);

template <typename T>
void max_pool2d_with_index(const Context&, const Tensor& x, const IntArray& kernel_size,
                           const IntArray& strides, const IntArray& paddings, bool global_pooling,
                           bool adaptive, bool ceil_mode, Tensor* out, Tensor* mask) {
  if (out->numel() == 0) return;
  const Planes planes(read_indexed_pooling(x.shape(), kernel_size, strides, paddings,
                                           global_pooling, adaptive, ceil_mode));
  const T* values = x.data<T>();
  T* largest = out->data<T>();
  int32_t* positions = mask->data<int32_t>();
  find_largest(planes, values, [=](int64_t slot, int64_t start, int64_t offset) {
    largest[slot] = values[start + offset];
    positions[slot] = static_cast<int32_t>(offset);
  });
}
OPWRIGHT_INSTANTIATE(max_pool2d_with_index);

template <typename T>
void max_pool2d_with_index_grad(const Context& ctx, const Tensor& mask, const Tensor& out_grad,
                                Tensor* x_grad) {
  const auto as_rows = [&](const Tensor& images) {
    return ctx.reshape(images, {images.dim(0) * images.dim(1), images.dim(2) * images.dim(3)});
  };
  Tensor rows = as_rows(*x_grad);
  send_to_sources<T>(ctx, "mask", as_rows(mask), as_rows(out_grad), 1, &rows);
}
OPWRIGHT_INSTANTIATE(max_pool2d_with_index_grad);

}  // namespace opwright::kernels
