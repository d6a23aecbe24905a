// Both data formats are seen as planes of [height, width, depth], where NCHW has a depth of one.
#include <climits>

#include "ops/common/op.h"
#include "ops/common/picks.h"
#include "ops/sliding_windows/integers.h"
#include "ops/sliding_windows/max_pool.h"
#include "ops/sliding_windows/sliding.h"

namespace opwright {

void infer_meta::Pool2DInferMeta(In x, const IntArray& kernel_size, const IntArray& strides,
                                 const IntArray& paddings, bool ceil_mode, bool exclusive,
                                 const std::string& data_format, const std::string& pooling_type,
                                 bool global_pooling, bool adaptive,
                                 const std::string& padding_algorithm, Out out) {
  const Pooling pooling =
      read_pooling(x.shape(), kernel_size, strides, paddings, ceil_mode, exclusive, data_format,
                   pooling_type, global_pooling, adaptive, padding_algorithm);
  if (pooling.result != Pooled::largest && !is_floating(x.dtype())) {
    throw TypeError("pooling_type '", pooling_type, "' needs floats, but x is ", x.dtype());
  }
  *out = MetaTensor(pooling.out.shape(), x.dtype());
}

void infer_meta::MaxPoolWithIndexInferMeta(In x, const IntArray& kernel_size,
                                           const IntArray& strides, const IntArray& paddings,
                                           bool global_pooling, bool adaptive, bool ceil_mode,
                                           Out out, Out mask) {
  const Pooling pooling = read_indexed_pooling(x.shape(), kernel_size, strides, paddings,
                                               global_pooling, adaptive, ceil_mode);
  if (pooling.in.height * pooling.in.width > INT_MAX) {
    throw ValueError("an int32 mask cannot index the planes of x, which has shape ", x.shape());
  }
  *out = MetaTensor(pooling.out.shape(), x.dtype());
  *mask = MetaTensor(out->shape(), DType::int32);
}

void infer_meta::MaxPoolWithIndexGradInferMeta(In x, In mask, Out x_grad) {
  expect_floating("x", x);
  expect_indices("mask", mask);
  *x_grad = x;
}

namespace kernels {
namespace {

struct Window {
  Span span;
  double divisor;  // a mean's is its row's times its column's
};

std::vector<Window> list_windows(const Windows& windows, Pooled result) {
  std::vector<Window> list(windows.count);
  for (int64_t i = 0; i < windows.count; ++i) {
    const Span span = windows.span(i);
    const Span counted = result == Pooled::mean_with_padding ? windows.padded_span(i) : span;
    list[i] = {span, result == Pooled::sum ? 1 : static_cast<double>(counted.size())};
  }
  return list;
}

// The most windows that share a position. Their spans come in order.
int64_t deepest_overlap(const std::vector<Window>& windows) {
  size_t deepest = 0;
  for (size_t first = 0, last = 0; last < windows.size(); ++last) {
    while (first < last && windows[first].span.end <= windows[last].span.begin) ++first;
    deepest = std::max(deepest, last - first + 1);
  }
  return deepest;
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

// Whether that beats a search of each window, whose vectors run across the channels.
bool folding_is_quicker(const Pooling& pooling) {
  if (pooling.in.channels_last) {
    return !pooling.rows.adaptive && pooling.rows.kernel / pooling.rows.stride >= 8;
  }
  const bool has_few_planes = pooling.in.batch * pooling.in.channels < 8;
  return pooling.columns.span(pooling.columns.count / 2).size() >= (has_few_planes ? 4 : 64);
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

template <typename T>
void spread_gradient(const Context& ctx, const Pooling& pooling, const Planes& planes,
                     const Tensor& x, const Tensor& out_grad, Tensor* x_grad) {
  if (pooling.result == Pooled::largest) {
    return spread_to_largest(ctx, pooling, x.data<T>(), out_grad.data<T>(), x_grad->data<T>());
  }
  ctx.fill(0, x_grad);
  spread_means(planes, out_grad.data<T>(), x_grad->data<T>());
}

}  // namespace

template <typename T>
void pool2d(const Context& ctx, const Tensor& x, const IntArray& kernel_size,
            const IntArray& strides, const IntArray& paddings, bool ceil_mode, bool exclusive,
            const std::string& data_format, const std::string& pooling_type, bool global_pooling,
            bool adaptive, const std::string& padding_algorithm, Tensor* out) {
  if (out->numel() == 0) return;
  const Pooling pooling =
      read_pooling(x.shape(), kernel_size, strides, paddings, ceil_mode, exclusive, data_format,
                   pooling_type, global_pooling, adaptive, padding_algorithm);
  if constexpr (std::is_integral_v<T>) {
    take_largest_integers(pooling, x.data<T>(), out->data<T>(), nullptr);
  } else if (pooling.result != Pooled::largest) {
    fold_windows<double>(
        Planes(pooling), x.data<T>(), 0, [](double sum, double value) { return sum + value; },
        [](double sum, double divisor) { return static_cast<T>(sum / divisor); }, out->data<T>());
  } else if (folding_is_quicker(pooling)) {
    fold_windows<T>(
        Planes(pooling), x.data<T>(), -__builtin_inf(),
        [](T largest, T value) { return math::maximum(largest, value); },
        [](T largest, double) { return largest; }, out->data<T>());
  } else {
    take_largest(ctx, pooling, x.data<T>(), out->data<T>(), nullptr);
  }
}
OPWRIGHT_INSTANTIATE(pool2d);

template <typename T>
void pool2d_grad(const Context& ctx, const Tensor& x, const Tensor& out_grad,
                 const IntArray& kernel_size, const IntArray& strides, const IntArray& paddings,
                 bool ceil_mode, bool exclusive, const std::string& data_format,
                 const std::string& pooling_type, bool global_pooling, bool adaptive,
                 const std::string& padding_algorithm, Tensor* x_grad) {
  if (out_grad.numel() == 0) return ctx.fill(0, x_grad);
  const Pooling pooling =
      read_pooling(x.shape(), kernel_size, strides, paddings, ceil_mode, exclusive, data_format,
                   pooling_type, global_pooling, adaptive, padding_algorithm);
  const Planes planes(pooling);
  const int64_t down = deepest_overlap(planes.rows), across = deepest_overlap(planes.columns);
  // A mean's gradient adds up along one axis at a time.
  const bool is_long =
      is_long_sum<T>(pooling.result == Pooled::largest ? down * across : down + across);
  // The search counts pixels in integers as wide as its floats.
  const bool is_vast =
      pooling.result == Pooled::largest && pooling.in.height * pooling.in.width > INT_MAX;
  if (!is_long && !is_vast) {
    return spread_gradient<T>(ctx, pooling, planes, x, out_grad, x_grad);
  }
  Tensor sums = ctx.empty(x.shape(), DType::float64);
  spread_gradient<double>(ctx, pooling, planes, ctx.contiguous(x, DType::float64),
                          ctx.contiguous(out_grad, DType::float64), &sums);
  ctx.copy(sums, x_grad);
}
OPWRIGHT_INSTANTIATE(pool2d_grad);

template <typename T>
void max_pool2d_with_index(const Context& ctx, const Tensor& x, const IntArray& kernel_size,
                           const IntArray& strides, const IntArray& paddings, bool global_pooling,
                           bool adaptive, bool ceil_mode, Tensor* out, Tensor* mask) {
  if (out->numel() == 0) return;
  const Pooling pooling = read_indexed_pooling(x.shape(), kernel_size, strides, paddings,
                                               global_pooling, adaptive, ceil_mode);
  if constexpr (std::is_integral_v<T>) {
    take_largest_integers(pooling, x.data<T>(), out->data<T>(), mask->data<int32_t>());
  } else {
    take_largest(ctx, pooling, x.data<T>(), out->data<T>(), mask->data<int32_t>());
  }
}
OPWRIGHT_INSTANTIATE(max_pool2d_with_index);

template <typename T>
void max_pool2d_with_index_grad(const Context& ctx, const Tensor& mask, const Tensor& out_grad,
                                Tensor* x_grad) {
  const auto as_rows = [&](const Tensor& images) {
    return ctx.reshape(images, {images.dim(0) * images.dim(1), images.dim(2) * images.dim(3)});
  };
  Tensor rows = as_rows(*x_grad);
  add_picks_to_zeros<T>(ctx, picks_by_element(ctx, rows.shape(), as_rows(mask), 1, "mask"),
                        out_grad, &rows);
}
OPWRIGHT_INSTANTIATE(max_pool2d_with_index_grad);

}  // namespace kernels

namespace {

// Images in NCHW, with one row for each plane.
Shape as_rows(const Shape& images) { return {images[0] * images[1], images[2] * images[3]}; }
Tensor as_rows(const Tensor& images) { return ops::reshape(images, as_rows(images.shape())); }

}  // namespace

// A mean is linear, and so is the choice of the elements at which x is largest.
void composite::pool2d_double_grad(const Tensor& x, const Tensor& grad_x_grad,
                                   const IntArray& kernel_size, const IntArray& strides,
                                   const IntArray& paddings, bool ceil_mode, bool exclusive,
                                   const std::string& data_format, const std::string& pooling_type,
                                   bool global_pooling, bool adaptive,
                                   const std::string& padding_algorithm, Tensor* grad_out_grad) {
  const Pooling pooling =
      read_pooling(x.shape(), kernel_size, strides, paddings, ceil_mode, exclusive, data_format,
                   pooling_type, global_pooling, adaptive, padding_algorithm);
  if (pooling.result != Pooled::largest) {
    *grad_out_grad =
        ops::pool2d(grad_x_grad, kernel_size, strides, paddings, ceil_mode, exclusive, data_format,
                    pooling_type, global_pooling, adaptive, padding_algorithm);
    return;
  }
  const auto channels_first = [&](const Tensor& images) {
    return pooling.in.channels_last ? ops::transpose(images, {0, 3, 1, 2}) : images;
  };
  const IntArray sides = {pooling.rows.pad_before, pooling.rows.pad_after,
                          pooling.columns.pad_before, pooling.columns.pad_after};
  const Tensor mask = std::get<1>(ops::max_pool2d_with_index(
      channels_first(x), kernel_size, strides, sides, global_pooling, adaptive, ceil_mode));
  const Tensor rows = ops::take_along_axis(as_rows(channels_first(grad_x_grad)), as_rows(mask), 1);
  const Tensor chosen = ops::reshape(rows, mask.shape());
  *grad_out_grad = pooling.in.channels_last ? ops::transpose(chosen, {0, 2, 3, 1}) : chosen;
}

void composite::max_pool2d_with_index_grad(const Tensor& x, const Tensor& mask,
                                           const Tensor& out_grad, const IntArray&, const IntArray&,
                                           const IntArray&, bool, bool, bool, Tensor* x_grad) {
  const Tensor rows = ops::put_along_axis(zeros(as_rows(x.shape()), out_grad), as_rows(mask),
                                          as_rows(out_grad), 1, "add");
  *x_grad = ops::reshape(rows, x.shape());
}

}  // namespace opwright
