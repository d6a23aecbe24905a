// The taps of a block of points are worked out once, in vectors, and then serve every channel.
#include <climits>

#include "ops/common/op.h"
#include "ops/resampling/resample.h"
#include "opwright/vectors.h"

namespace opwright {

void infer_meta::GridSampleInferMeta(In x, In grid, const std::string& mode,
                                     const std::string& padding_mode, Out out) {
  expect_floating("x", x);
  expect_floating("grid", grid);
  if (mode != "bilinear" && mode != "nearest" && mode != "bicubic") {
    throw ValueError("mode must be 'bilinear', 'nearest' or 'bicubic', but is '", mode, "'");
  }
  if (padding_mode != "zeros" && padding_mode != "border" && padding_mode != "reflection") {
    throw ValueError("padding_mode must be 'zeros', 'border' or 'reflection', but is '",
                     padding_mode, "'");
  }
  if (x.rank() != 4 && x.rank() != 5) {
    throw ValueError("x must have the axes NCHW or NCDHW, but has shape ", x.shape());
  }
  if (grid.rank() != x.rank() || grid.dim(0) != x.dim(0) || grid.dim(-1) != x.rank() - 2) {
    throw ValueError("grid must have shape (", x.dim(0), x.rank() == 5 ? ", depth" : "",
                     ", height, width, ", x.rank() - 2, "), but has ", grid.shape());
  }
  const int64_t pixels = numel_of(Shape(x.shape().begin() + 2, x.shape().end()));
  if (pixels == 0 || pixels > INT_MAX) {
    throw ValueError("x must have from 1 to 2^31 - 1 pixels in a channel, but has shape ",
                     x.shape());
  }
  Shape shape = {x.dim(0), x.dim(1)};
  shape.append(grid.shape().begin() + 1, grid.shape().end() - 1);
  numel_of(shape);
  *out = MetaTensor(shape, promote(x.dtype(), grid.dtype()));
}

namespace kernels {
namespace {

constexpr int64_t kGridBlock = 256;

// One axis of x, as the grid sees it.
template <typename T>
struct GridAxis {
  // Brings positions onto the axis, and multiplies each slope by the derivative of that.
  void settle(int64_t count, T* positions, T* slopes) const {
    vectorized([=, scale = scale, shift = shift, last = last, reflects = reflects] {
      const T period = 2 * std::max<T>(2 * scale, 1);
      const int64_t reflected = reflects ? count : 0;
      OPWRIGHT_INDEPENDENT
      for (int64_t i = 0; i < reflected; ++i) {
        const T rest = positions[i] + shift - std::floor((positions[i] + shift) / period) * period;
        const T slope = slopes[i];
        slopes[i] = 2 * rest >= period ? -slope : slope;
        positions[i] = (2 * rest >= period ? period - rest : rest) - shift;
      }
      OPWRIGHT_INDEPENDENT
      for (int64_t i = 0; i < count; ++i) {
        const T at = positions[i], slope = slopes[i], below = at < last ? at : last;
        slopes[i] = ((at > 0) & (at < last)) ? slope : 0;
        positions[i] = at > 0 ? below : 0;
      }
    });
  }

  T scale, shift, last;
  bool clamps, reflects;
};

// A corner has one tap on each axis. Each table has a row of kGridBlock for each corner or tap.
template <typename T>
class GridTaps {
 public:
  GridTaps(const Tensor& x, const Tensor& grid, const std::string& mode,
           const std::string& padding_mode, bool align_corners)
      : axes(x.rank() - 2),
        channels(x.dim(1)),
        pixels(x.numel() / x.dim(0) / channels),
        points(grid.numel() / x.dim(0) / axes),
        blocks((points + kGridBlock - 1) / kGridBlock),
        taps_(mode == "nearest"    ? 1
              : mode == "bilinear" ? 2
                                   : 4),
        grid_(grid.data<T>()) {
    for (int axis = 0; axis < axes; ++axis, corners *= taps_) {
      const int64_t size = sizes_[axis] = x.dim(-1 - axis);
      along_[axis] = {T(size - align_corners) / 2, T(align_corners ? 0 : 0.5), T(size - 1),
                      padding_mode != "zeros", padding_mode == "reflection"};
    }
    offsets.resize(corners * kGridBlock);
    weights.resize(corners * kGridBlock);
  }

  // Fills `offsets` and `weights`, and returns how many points the block has.
  int64_t locate(int64_t image, int64_t block) {
    const int64_t first = block * kGridBlock, count = std::min(kGridBlock, points - first);
    for (int axis = 0; axis < axes; ++axis) {
      locate_axis(axis, grid_ + (image * points + first) * axes + axis, count);
    }
    vectorized([=, offsets = offsets.data(), outside = static_cast<int32_t>(pixels)] {
      for (int corner = 0; corner < corners; ++corner) {
        int32_t* offset = offsets + corner * kGridBlock;
        std::fill_n(offset, count, 0);
        for (int axis = axes - 1; axis >= 0; --axis) {
          const int32_t* index = indices_[axis][tap_of(corner, axis)];
          const uint32_t size = sizes_[axis];
          OPWRIGHT_INDEPENDENT
          for (int64_t i = 0; i < count; ++i) {
            const int32_t inside = offset[i] * size + index[i];
            offset[i] = ((index[i] < 0) | (offset[i] == outside)) ? outside : inside;
          }
        }
      }
    });
    weigh(-1, count);
    return count;
  }

  // Sets `weights` to their derivatives along one axis of the grid, or for -1 to themselves.
  void weigh(int derived_axis, int64_t count) {
    vectorized([=, weights = weights.data()] {
      for (int corner = 0; corner < corners; ++corner) {
        const auto factors = [&](int axis) {
          return (axis == derived_axis ? slopes_ : shares_)[axis][tap_of(corner, axis)];
        };
        T* weight = weights + corner * kGridBlock;
        std::copy_n(factors(0), count, weight);
        for (int axis = 1; axis < axes; ++axis) {
          const T* factor = factors(axis);
          OPWRIGHT_INDEPENDENT
          for (int64_t i = 0; i < count; ++i) weight[i] *= factor[i];
        }
      }
    });
  }

  const int axes;
  const int64_t channels, pixels, points, blocks;
  int corners = 1;
  std::vector<int32_t> offsets;  // in a channel of x; `pixels` for a corner that is outside
  std::vector<T> weights;

 private:
  int tap_of(int corner, int axis) const { return (corner >> (axis * (taps_ / 2))) % taps_; }

  void locate_axis(int axis, const T* coordinates, int64_t count) {
    const GridAxis<T> along = along_[axis];
    T at[kGridBlock], rate[kGridBlock], tapped[kGridBlock];
    for (int64_t i = 0; i < count; ++i)
      at[i] = (coordinates[i * axes] + 1) * along.scale - along.shift;
    std::fill_n(rate, count, along.scale);
    // As in torch, the padding moves a cubic's taps, and otherwise the point.
    if (along.clamps && taps_ < 4) along.settle(count, at, rate);
    for (int tap = 0; tap < taps_; ++tap) {
      vectorized([=, taps = taps_, at = +at, rate = +rate, tapped = +tapped,
                  share = shares_[axis][tap], slope = slopes_[axis][tap]] {
        const T step = tap - taps / 4, side = step > 0 ? -1 : 1;
        if (taps == 1) {
          OPWRIGHT_INDEPENDENT
          for (int64_t i = 0; i < count; ++i) tapped[i] = std::rint(at[i]), share[i] = 1;
        } else if (taps == 2) {
          OPWRIGHT_INDEPENDENT
          for (int64_t i = 0; i < count; ++i) {
            tapped[i] = std::floor(at[i]) + step;
            share[i] = 1 - step - side * (at[i] - std::floor(at[i]));
            slope[i] = -side * rate[i];
          }
        } else {
          OPWRIGHT_INDEPENDENT
          for (int64_t i = 0; i < count; ++i) {
            const T distance = side * (at[i] - std::floor(at[i]) - step);
            tapped[i] = std::floor(at[i]) + step;
            share[i] = cubic_weight(distance);
            slope[i] = side * along.scale * cubic_slope(distance);
          }
        }
      });
      if (along.clamps && taps_ == 4) along.settle(count, tapped, rate);
      vectorized([=, tapped = +tapped, index = indices_[axis][tap],
                  most = static_cast<int32_t>(sizes_[axis] - 1)] {
        OPWRIGHT_INDEPENDENT
        for (int64_t i = 0; i < count; ++i) {
          // On a very long axis, `last` may have been rounded up.
          const T near = tapped[i] < T(0x1p31) ? tapped[i] : -1;
          const int32_t found = ((near >= 0) & (near <= along.last)) ? near : -1;
          index[i] = found < most ? found : most;
        }
      });
    }
  }

  const int taps_;
  const T* grid_;
  // The axes are in the grid's order, which starts with the width.
  int64_t sizes_[3];
  GridAxis<T> along_[3];
  int32_t indices_[3][4][kGridBlock];
  T shares_[3][4][kGridBlock], slopes_[3][4][kGridBlock];
};

// Calls body(taps, image, first point, count) for each block of points.
template <typename T, typename Body>
void for_each_located(const GridTaps<T>& prototype, int64_t batch, const Body& body) {
  const int64_t work = kGridBlock * prototype.corners * (prototype.channels + 2);
  parallel_for(batch * prototype.blocks, grain_for(work), [&](int64_t begin, int64_t end) {
    GridTaps<T> taps = prototype;
    for (int64_t task = begin; task < end; ++task) {
      const int64_t image = task / taps.blocks, block = task % taps.blocks;
      body(taps, image, block * kGridBlock, taps.locate(image, block));
    }
  });
}

constexpr int kGridGroup = 4;

// Calls body(Fixed<how many>, the first, the corners) on groups of channels, which share each
// corner's offset. The usual four corners are a constant, so that their loop unrolls.
template <typename Body>
void for_each_channel_group(int64_t channels, int corners, const Body& body) {
  const auto with_corners = [&](auto corners) {
    int64_t c = 0;
    for (; c + kGridGroup <= channels; c += kGridGroup) body(Fixed<kGridGroup>(), c, corners);
    if (channels - c == 3) return body(Fixed<3>(), c, corners);
    for (; c < channels; ++c) body(Fixed<1>(), c, corners);
  };
  corners == 4 ? with_corners(Fixed<4>()) : with_corners(corners);
}

template <int kChannels, typename T, typename Corners>
void sample_block(const GridTaps<T>& taps, Corners corners, int64_t count, const T* x, T* out) {
  const int64_t pixels = taps.pixels, points = taps.points;
  const int32_t* offsets = taps.offsets.data();
  const T* weights = taps.weights.data();
  for (int64_t i = 0; i < count; ++i) {
    T sums[kChannels] = {};
    for (int corner = 0; corner < corners; ++corner) {
      const int64_t at = corner * kGridBlock + i, offset = offsets[at];
      for (int c = 0; c < kChannels; ++c)
        sums[c] += weights[at] * (offset < pixels ? x[c * pixels + offset] : 0);
    }
    for (int c = 0; c < kChannels; ++c) out[c * points + i] = sums[c];
  }
}

// Adds these channels' part of the gradient of each corner's weight.
template <int kChannels, typename T, typename Corners>
void add_weight_grads(const GridTaps<T>& taps, Corners corners, int64_t count, const T* x,
                      const T* out_grad, T* totals) {
  const int64_t pixels = taps.pixels, points = taps.points;
  const int32_t* offsets = taps.offsets.data();
  for (int64_t i = 0; i < count; ++i) {
    T g[kChannels];
    for (int c = 0; c < kChannels; ++c) g[c] = out_grad[c * points + i];
    for (int corner = 0; corner < corners; ++corner) {
      const int64_t at = corner * kGridBlock + i;
      if (offsets[at] == pixels) continue;
      T sum = totals[at];
      for (int c = 0; c < kChannels; ++c) sum += g[c] * x[c * pixels + offsets[at]];
      totals[at] = sum;
    }
  }
}

// `sums` is [pixels + 1, kGridGroup]. Its last row takes the corners that are outside.
template <typename T>
void scatter_block(const GridTaps<T>& taps, int64_t count, int64_t channels, const T* out_grad,
                   double* sums) {
  using V = Vectors<double, kGridGroup * sizeof(double)>;
  vectorized([=, points = taps.points, size = taps.corners * kGridBlock,
              offsets = taps.offsets.data(), weights = taps.weights.data()] {
    const auto channel = [=](int64_t c) { return out_grad + std::min(c, channels - 1) * points; };
    for (int64_t i = 0; i < count; ++i) {
      const typename V::Vector g = {channel(0)[i], channel(1)[i], channel(2)[i], channel(3)[i]};
      for (int64_t at = i; at < size; at += kGridBlock) {
        V::add(g * double{weights[at]}, sums + int64_t{offsets[at]} * kGridGroup);
      }
    }
  });
}

// Any number of points may meet at a pixel, so a thread has whole channels, and sums in double.
template <typename T>
void scatter_samples(const GridTaps<T>& prototype, const T* out_grad, Tensor* x_grad) {
  const int64_t channels = prototype.channels, pixels = prototype.pixels;
  const int64_t most = kGridGroup * std::clamp<int64_t>((1 << 14) / pixels, 1, 8);
  const int64_t work = prototype.points * prototype.corners + pixels;
  parallel_for(x_grad->dim(0) * channels, grain_for(work), [&](int64_t plane, int64_t end) {
    GridTaps<T> taps = prototype;
    std::vector<double> sums;
    for (int64_t planes; plane < end; plane += planes) {
      planes = std::min({most, end - plane, channels - plane % channels});
      sums.assign((planes + kGridGroup - 1) / kGridGroup * kGridGroup * (pixels + 1), 0);
      for (int64_t block = 0; block < taps.blocks; ++block) {
        const int64_t count = taps.locate(plane / channels, block);
        for (int64_t c = 0; c < planes; c += kGridGroup) {
          scatter_block(taps, count, planes - c,
                        out_grad + (plane + c) * taps.points + block * kGridBlock,
                        &sums[c * (pixels + 1)]);
        }
      }
      for (int64_t c = 0; c < planes; ++c) {
        const double* from = &sums[(c - c % kGridGroup) * (pixels + 1) + c % kGridGroup];
        T* to = x_grad->data<T>() + (plane + c) * pixels;
        for (int64_t i = 0; i < pixels; ++i) to[i] = from[i * kGridGroup];
      }
    }
  });
}

}  // namespace

template <typename T>
void grid_sample(const Context&, const Tensor& x, const Tensor& grid, const std::string& mode,
                 const std::string& padding_mode, bool align_corners, Tensor* out) {
  if (out->numel() == 0) return;
  const auto at_block = [&](const GridTaps<T>& taps, int64_t image, int64_t first, int64_t count) {
    for_each_channel_group(taps.channels, taps.corners, [&](auto group, int64_t c, auto corners) {
      const int64_t plane = image * taps.channels + c;
      sample_block<group>(taps, corners, count, x.data<T>() + plane * taps.pixels,
                          out->data<T>() + plane * taps.points + first);
    });
  };
  for_each_located(GridTaps<T>(x, grid, mode, padding_mode, align_corners), x.dim(0), at_block);
}
OPWRIGHT_INSTANTIATE(grid_sample);

template <typename T>
void grid_sample_grad(const Context& ctx, const Tensor& x, const Tensor& grid,
                      const Tensor& out_grad, const std::string& mode,
                      const std::string& padding_mode, bool align_corners, Tensor* x_grad,
                      Tensor* grid_grad) {
  const bool is_empty = out_grad.numel() == 0, is_flat = is_empty || mode == "nearest";
  if (x_grad && is_empty) ctx.fill(0, x_grad);
  if (grid_grad && is_flat) ctx.fill(0, grid_grad);
  if (is_empty) return;
  const GridTaps<T> prototype(x, grid, mode, padding_mode, align_corners);
  if (x_grad) scatter_samples(prototype, out_grad.data<T>(), x_grad);
  if (!grid_grad || is_flat) return;
  const auto at_block = [&](GridTaps<T>& taps, int64_t image, int64_t first, int64_t count) {
    // For each corner, the gradient of its weight.
    std::vector<T> products(taps.corners * kGridBlock);
    const int64_t size = products.size();
    for_each_channel_group(taps.channels, taps.corners, [&](auto group, int64_t c, auto corners) {
      const int64_t plane = image * taps.channels + c;
      add_weight_grads<group>(taps, corners, count, x.data<T>() + plane * taps.pixels,
                              out_grad.data<T>() + plane * taps.points + first, products.data());
    });
    T* result = grid_grad->data<T>() + (image * taps.points + first) * taps.axes;
    for (int axis = 0; axis < taps.axes; ++axis) {
      taps.weigh(axis, count);
      T sums[kGridBlock] = {};
      for (int64_t row = 0; row < size; row += kGridBlock) {
        for (int64_t i = 0; i < count; ++i) sums[i] += products[row + i] * taps.weights[row + i];
      }
      for (int64_t i = 0; i < count; ++i) result[i * taps.axes + axis] = sums[i];
    }
  };
  for_each_located(prototype, x.dim(0), at_block);
}
OPWRIGHT_INSTANTIATE(grid_sample_grad);

}  // namespace kernels
}  // namespace opwright
