// A convolution in which each plane has one filter of its own. As matrix products these would be a
// single row each, so neighbouring planes are interleaved instead, and take one vector lane each.
#pragma once

#include <algorithm>
#include <optional>
#include <vector>

#include "ops/common/long_sums.h"
#include "ops/sliding_windows/pixels.h"
#include "ops/sliding_windows/stencils.h"
#include "opwright/kernel.h"
#include "opwright/vectors.h"

namespace opwright::support {

// Works on contiguous tensors that are not empty.
template <typename T>
class Depthwise {
 public:
  static bool suits(const Sliding& sliding, int64_t groups) {
    return sliding.in.channels == groups && sliding.out.channels == groups &&
           sliding.in.batch * groups >= kLanes / 2 && sliding.taps() <= kMostTaps;
  }

  Depthwise(const Context& ctx, const Sliding& sliding)
      : ctx_(ctx),
        sliding_(sliding),
        in_(sliding.in.channels_last ? sliding.in : as_one_image(sliding.in)),
        out_(sliding.in.channels_last ? sliding.out : as_one_image(sliding.out)),
        taps_(sliding.taps()) {}

  void forward(const Tensor& input, const Tensor& filter, Tensor* out) const {
    const Stencils stencils(sliding_, Direction::forward, kLanes);
    for_each_block([&](Span block, T* image, T* weights, T* result) {
      interleave(input, in_, block, image);
      interleave_filters(filter.data<T>(), block, weights);
      convolve(stencils, image, weights, result);
      separate(result, block, out_, out);
    });
  }

  // Either result may be null.
  void backward(const Tensor& input, const Tensor& filter, const Tensor& out_grad,
                Tensor* input_grad, Tensor* filter_grad) const {
    std::optional<Stencils> ahead, back;
    if (filter_grad) ahead.emplace(sliding_, Direction::forward, kLanes);
    if (input_grad) back.emplace(sliding_, Direction::backward, kLanes);
    Tensor by_image =
        filter_grad ? ctx_.empty({sliding_.in.batch, filter.numel()}, dtype_of<T>) : Tensor();
    for_each_block([&](Span block, T* image, T* weights, T* incoming) {
      interleave(out_grad, out_, block, incoming);
      if (filter_grad) {
        interleave(input, in_, block, image);
        correlate(*ahead, image, incoming, weights);
        separate(weights, block, {1, in_.batch * in_.channels, 1, taps_, false}, &by_image);
      }
      if (input_grad) {
        interleave_filters(filter.data<T>(), block, weights);
        convolve(*back, incoming, weights, image);
        separate(image, block, in_, input_grad);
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
  // A tile has a point for this many bytes of a vector's width, which makes eight vectors in all.
  static constexpr int kBytesPerPoint = 8;

  // Some points of one stencil, whose vectors stay in registers while they meet each tap.
  template <int kBytes, int kPoints>
  struct Tile {
    using V = Vectors<T, kBytes>;
    using Vector = typename V::Vector;
    static constexpr int kParts = kLanes / V::kLanes;  // the vectors of a point
    static constexpr int kVectors = kPoints * kParts;

    [[gnu::always_inline]] int64_t source_of(int k) const {
      return points[k / kParts].source + k % kParts * V::kLanes;
    }
    [[gnu::always_inline]] int64_t target_of(int k) const {
      return points[k / kParts].target + k % kParts * V::kLanes;
    }

    [[gnu::always_inline]] void convolve(const T* source, const T* weights, T* target) const {
      Vector totals[kVectors] = {};
      for (const Stencil::Tap row : stencil.row_taps) {
        // A lone point's rows add up apart, so that they need not wait for each other.
        Vector of_row[kVectors] = {}, weight, value;
        Vector* sums = kPoints == 1 ? of_row : totals;
        for (const Stencil::Tap tap : stencil.column_taps) {
#pragma GCC unroll 8
          for (int k = 0; k < kVectors; ++k) {
            V::load(weights + row.weight + tap.weight + k % kParts * V::kLanes, weight);
            V::load(source + (row.distance + tap.distance + source_of(k)), value);
            sums[k] += weight * value;
          }
        }
        for (int k = 0; k < (kPoints == 1 ? kVectors : 0); ++k) totals[k] += of_row[k];
      }
#pragma GCC unroll 8
      for (int k = 0; k < kVectors; ++k) V::store(totals[k], target + target_of(k));
    }

    [[gnu::always_inline]] void correlate(const T* x, const T* g, T* totals) const {
      Vector incoming[kVectors], value;
      int64_t sources[kVectors];
#pragma GCC unroll 8
      for (int k = 0; k < kVectors; ++k) {
        V::load(g + target_of(k), incoming[k]);
        sources[k] = source_of(k);
      }
      for (const Stencil::Tap row : stencil.row_taps) {
        for (const Stencil::Tap tap : stencil.column_taps) {
          Vector sums[kParts] = {};
#pragma GCC unroll 8
          for (int k = 0; k < kVectors; ++k) {
            V::load(x + (row.distance + tap.distance + sources[k]), value);
            sums[k % kParts] += incoming[k] * value;
          }
#pragma GCC unroll 4
          for (int k = 0; k < kParts; ++k) {
            V::add(sums[k], totals + row.weight + tap.weight + k * V::kLanes);
          }
        }
      }
    }

    Stencil stencil;
    const Stencil::Point* points;
  };

  // Covers a stencil from this point on with tiles, the largest first.
  template <int kBytes, int kPoints, typename Body>
  [[gnu::always_inline]] static void cover(const Stencil& stencil, const Stencil::Point* point,
                                           const Body& body) {
    for (; stencil.points.last - point >= kPoints; point += kPoints) {
      body(Tile<kBytes, kPoints>{stencil, point});
    }
    if constexpr (kPoints > 1) cover<kBytes, kPoints / 2>(stencil, point, body);
  }

  template <typename Body>
  static void for_each_tile(const Stencils& stencils, Span which, const Body& body) {
    with_vector_bytes([=, &stencils](auto bytes) {
      for (int64_t i = which.begin; i < which.end; ++i) {
        cover<bytes, bytes / kBytesPerPoint>(stencils[i], stencils[i].points.first, body);
      }
    });
  }

  static void convolve(const Stencils& stencils, const T* source, const T* weights, T* target) {
    for_each_tile(stencils, {0, stencils.size()},
                  [=](const auto& tile) { tile.convolve(source, weights, target); });
  }

  // The gradients of a block's filters, interleaved.
  void correlate(const Stencils& stencils, const T* x, const T* g, T* sums) const {
    // Each tile adds one term. Short runs of them add up in T, and runs add up in double.
    const int64_t length = kLongestRun * (vector_bytes() / kBytesPerPoint) / Stencils::kMostPoints;
    const int64_t size = taps_ * kLanes, runs = divide_up(stencils.size(), length);
    std::vector<double> totals(runs > 1 ? size : 0);
    for (int64_t run = 0; run < runs; ++run) {
      std::fill_n(sums, size, 0);
      for_each_tile(stencils, part_at(run, length, stencils.size()),
                    [=](const auto& tile) { tile.correlate(x, g, sums); });
      if (runs > 1) vectorized([=, to = totals.data()] { add_scaled<T>(1, sums, size, to); });
    }
    std::copy(totals.begin(), totals.end(), sums);
  }

  // Calls body(block, and interleaved buffers for the input, the filters and the output).
  template <typename Body>
  void for_each_block(const Body& body) const {
    const int64_t planes = in_.batch * in_.channels;
    const int64_t work = numel_of({out_.height, out_.width, taps_ + kLanes});
    parallel_for(divide_up(planes, kLanes), grain_for(work), [&](int64_t begin, int64_t end) {
      Tensor image = ctx_.empty({in_.height, in_.width, kLanes}, dtype_of<T>);
      Tensor weights = ctx_.empty({taps_, kLanes}, dtype_of<T>);
      Tensor result = ctx_.empty({out_.height, out_.width, kLanes}, dtype_of<T>);
      for (int64_t i = begin; i < end; ++i) {
        body(part_at(i, kLanes, planes), image.data<T>(), weights.data<T>(), result.data<T>());
      }
    });
  }

  // Calls visit(part, its first lane) for each image that has some of a block's planes.
  template <typename Visit>
  static void for_each_part(Span block, const Images& images, const Visit& visit) {
    const int64_t size = images.height * images.width;
    for (int64_t plane = block.begin; plane < block.end;) {
      const int64_t image = plane / images.channels, first = plane % images.channels;
      const int64_t count = std::min(images.channels - first, block.end - plane);
      visit({images, {image * size, (image + 1) * size}, {first, first + count}},
            plane - block.begin);
      plane += count;
    }
  }

  static void interleave(const Tensor& planes, const Images& images, Span block, T* lanes) {
    if (block.size() < kLanes) std::fill_n(lanes, images.height * images.width * kLanes, 0);
    for_each_part(block, images, [&](const ImagePart& part, int64_t lane) {
      read_pixels(planes.data<T>(), part, lanes + lane, kLanes);
    });
  }

  static void separate(const T* lanes, Span block, const Images& images, Tensor* planes) {
    for_each_part(block, images, [&](const ImagePart& part, int64_t lane) {
      write_pixels(lanes + lane, kLanes, part, planes->data<T>());
    });
  }

  void interleave_filters(const T* filter, Span block, T* lanes) const {
    int64_t channel = block.begin % sliding_.in.channels;
    for (int64_t lane = 0; lane < kLanes; ++lane) {
      const T* own = filter + channel * taps_;
      for (int64_t tap = 0; tap < taps_; ++tap) lanes[tap * kLanes + lane] = own[tap];
      if (++channel == sliding_.in.channels) channel = 0;
    }
  }

  const Context& ctx_;
  const Sliding sliding_;
  const Images in_, out_;
  const int64_t taps_;  // the elements of a filter
};

}  // namespace opwright::support
