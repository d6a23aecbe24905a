// A convolution in which each plane has one filter of its own. As matrix products these would be a
// single row each, so neighbouring planes are interleaved instead, and take one vector lane each.
#pragma once

#include <algorithm>
#include <vector>

#include "ops/common/long_sums.h"
#include "ops/sliding_windows/sliding.h"
#include "opwright/kernel.h"

namespace opwright::support {

// Works on contiguous NCHW tensors that are not empty.
template <typename T>
class Depthwise {
 public:
  static bool suits(const Sliding& sliding, int64_t groups) {
    return sliding.in.channels == groups && sliding.out.channels == groups &&
           sliding.in.batch * groups >= kLanes / 2 &&
           sliding.rows.kernel * sliding.columns.kernel <= kMostTaps;
  }

  Depthwise(const Context& ctx, const Sliding& sliding)
      : ctx_(ctx),
        rows_(sliding.rows),
        columns_(sliding.columns),
        channels_(sliding.in.channels),
        planes_(sliding.in.batch * channels_),
        taps_(rows_.kernel * columns_.kernel),
        pixels_(rows_.input * columns_.input),
        positions_(rows_.count * columns_.count) {
    for (int64_t tap = 0; tap < columns_.kernel; ++tap) {
      inside_.push_back(columns_.windows_inside(tap));
    }
  }

  void forward(const Tensor& input, const T* filter, const Tensor& out) const {
    for_each_block([&](Span block, Tensor& image, Tensor& weights, Tensor& result) {
      interleave(input, block, &image);
      interleave_filters(filter, block, weights.data<T>());
      ctx_.fill(0, &result);
      for_each_run([x = image.data<T>(), w = weights.data<T>(), y = result.data<T>()](Run run) {
        add_scaled(x + run.pixel, run.step, w + run.tap, run.count, y + run.position, kLanes);
      });
      separate(result, block, out);
    });
  }

  // Either result may be null.
  void backward(const Tensor& input, const T* filter, const Tensor& out_grad,
                const Tensor* input_grad, Tensor* filter_grad) const {
    const Tensor by_image =
        filter_grad ? ctx_.empty({planes_ / channels_, channels_ * taps_}, dtype_of<T>) : Tensor();
    for_each_block([&](Span block, Tensor& image, Tensor& weights, Tensor& incoming) {
      interleave(out_grad, block, &incoming);
      T* x = image.data<T>();
      T* w = weights.data<T>();
      const T* g = incoming.data<T>();
      if (filter_grad) {
        interleave(input, block, &image);
        const bool is_long = is_long_sum<T>(std::max(rows_.count, columns_.count));
        separate(is_long ? correlate<double>(x, g) : correlate<T>(x, g), block, by_image);
      }
      if (input_grad) {
        interleave_filters(filter, block, w);
        ctx_.fill(0, &image);
        for_each_run([=](Run run) {
          add_scaled(g + run.position, kLanes, w + run.tap, run.count, x + run.pixel, run.step);
        });
        separate(image, block, *input_grad);
      }
    });
    if (!filter_grad) return;
    Tensor total = ctx_.reshape(*filter_grad, {1, filter_grad->numel()});
    ctx_.sum_to(by_image, &total);
  }

 private:
  static constexpr int64_t kLanes = 64 / sizeof(T);
  // The taps add up one after another, in T.
  static constexpr int64_t kMostTaps = 1024;

  // What one tap reads for one row of the output, as offsets into the interleaved buffers.
  struct Run {
    int64_t tap, pixel, position, step, count;
  };

  static void add_scaled(const T* from, int64_t from_step, const T* weights, int64_t count, T* to,
                         int64_t to_step) {
    T w[kLanes];
    std::copy_n(weights, kLanes, w);
    for (int64_t i = 0; i < count; ++i) {
      OPWRIGHT_INDEPENDENT
#pragma GCC unroll 4
      for (int64_t lane = 0; lane < kLanes; ++lane) {
        to[i * to_step + lane] += w[lane] * from[i * from_step + lane];
      }
    }
  }

  // The gradients of a block's filters, interleaved.
  template <typename Total>
  Tensor correlate(const T* x, const T* g) const {
    Tensor totals = ctx_.zeros({taps_, kLanes}, dtype_of<Total>);
    for_each_run([=, w = totals.data<Total>()](Run run) {
      add_products(x + run.pixel, run.step, g + run.position, run.count, w + run.tap);
    });
    return totals;
  }

  template <typename Total>
  static void add_products(const T* x, int64_t x_step, const T* g, int64_t count, Total* total) {
    Total sums[kLanes] = {};
    for (int64_t i = 0; i < count; ++i) {
#pragma GCC unroll 4
      for (int64_t lane = 0; lane < kLanes; ++lane) {
        sums[lane] += x[i * x_step + lane] * g[i * kLanes + lane];
      }
    }
#pragma GCC unroll 4
    for (int64_t lane = 0; lane < kLanes; ++lane) total[lane] += sums[lane];
  }

  // Calls body(block, and interleaved buffers for the input, the filters and the output).
  template <typename Body>
  void for_each_block(const Body& body) const {
    const int64_t blocks = (planes_ + kLanes - 1) / kLanes;
    const int64_t work = numel_of({positions_, taps_ + kLanes});
    parallel_for(blocks, grain_for(work), [&](int64_t begin, int64_t end) {
      Tensor image = ctx_.empty({pixels_, kLanes}, dtype_of<T>);
      Tensor weights = ctx_.empty({taps_, kLanes}, dtype_of<T>);
      Tensor result = ctx_.empty({positions_, kLanes}, dtype_of<T>);
      for (int64_t first = begin * kLanes; first < end * kLanes; first += kLanes) {
        body(Span{first, std::min(first + kLanes, planes_)}, image, weights, result);
      }
    });
  }

  template <typename Visit>
  void for_each_run(Visit visit) const {
    vectorized([=, rows = rows_, columns = columns_, inside = inside_.data()] {
      for (int64_t row = 0; row < rows.count; ++row) {
        for (int64_t row_tap = 0; row_tap < rows.kernel; ++row_tap) {
          const int64_t y = rows.position(row, row_tap);
          if (y < 0 || y >= rows.input) continue;
          for (int64_t tap = 0; tap < columns.kernel; ++tap) {
            const Span run = inside[tap];
            if (run.size() <= 0) continue;
            visit(Run{(row_tap * columns.kernel + tap) * kLanes,
                      (y * columns.input + columns.position(run.begin, tap)) * kLanes,
                      (row * columns.count + run.begin) * kLanes,
                      std::min(columns.stride, columns.input) * kLanes, run.size()});
          }
        }
      }
    });
  }

  void interleave(const Tensor& planes, Span block, Tensor* lanes) const {
    const int64_t size = lanes->dim(0);
    if (block.size() < kLanes) ctx_.fill(0, lanes);
    Tensor used = lanes->as_strided({size, block.size()}, {kLanes, 1});
    ctx_.copy(planes.as_strided({size, block.size()}, {1, size}, block.begin * size), &used);
  }

  void separate(const Tensor& lanes, Span block, const Tensor& planes) const {
    const int64_t size = lanes.dim(0);
    Tensor target = planes.as_strided({block.size(), size}, {size, 1}, block.begin * size);
    ctx_.copy(lanes.as_strided({block.size(), size}, {1, kLanes}), &target);
  }

  void interleave_filters(const T* filter, Span block, T* lanes) const {
    for (int64_t lane = 0; lane < kLanes; ++lane) {
      const T* own = filter + (block.begin + lane) % channels_ * taps_;
      for (int64_t tap = 0; tap < taps_; ++tap) lanes[tap * kLanes + lane] = own[tap];
    }
  }

  const Context& ctx_;
  const Windows rows_;
  const Windows columns_;
  const int64_t channels_;
  const int64_t planes_;      // in the whole batch
  const int64_t taps_;        // the elements of a filter
  const int64_t pixels_;      // in a plane of the input
  const int64_t positions_;   // in a plane of the output
  std::vector<Span> inside_;  // for each column of taps
};

}  // namespace opwright::support
