// The target's pixels are cut into blocks, and its channels into bands. A block of a band is summed
// in a buffer, in which vectors run along the channels. The source's elements are broadcast.
#include "ops/sliding_windows/direct.h"

#include "ops/common/long_sums.h"
#include "ops/sliding_windows/links.h"
#include "ops/sliding_windows/pixels.h"
#include "opwright/vectors.h"

namespace opwright::support::direct {
namespace {

constexpr int64_t kBand = 64;
constexpr int64_t kMostPixels = 256;
// The most channels of the source that a tile adds up at once.
constexpr int64_t kMostDepth = 256;
// About as many of them as one task takes of a filter's gradient. Every tile's height divides it.
constexpr int64_t kStretch = 96;
// A tile has at most this many rows.
constexpr int64_t kMostRows = 8;

// Equal parts that cover [0, size), none longer than `most`.
struct Cut {
  Cut(int64_t size, int64_t most)
      : size(size),
        length(divide_up(size, divide_up(size, most))),
        count(divide_up(size, length)) {}
  Span operator[](int64_t index) const { return part_at(index, length, size); }

  int64_t size, length, count;
};

Span shifted(Span span, int64_t distance) { return {span.begin + distance, span.end + distance}; }

int64_t pixels_in(const Images& images) { return images.batch * images.height * images.width; }

// Offsets of a pixel in the source, and of one in a block's buffer.
struct Link {
  int64_t source, target;
};

// What both kinds of product need to know.
struct Plan {
  Plan(const Sliding& sliding, int64_t groups, Direction direction)
      : source(direction == Direction::forward ? sliding.in : sliding.out),
        target(direction == Direction::forward ? sliding.out : sliding.in),
        columns(sliding.columns, direction),
        taps(sliding.taps()),
        depth(source.channels / groups),
        width(target.channels / groups),
        bands(groups * divide_up(width, kBand)),
        row(std::min(kBand, 16 * divide_up(width, 16))),
        blocks(pixels_in(target), kMostPixels) {
    for (int64_t tap = 0; tap < columns.taps; ++tap) {
      std::vector<Link>& links = line_links.emplace_back();
      for (int64_t x = 0; x < target.width; ++x) {
        const int64_t from = columns.source(x, tap);
        if (from >= 0) links.push_back({from * source.channels, x * row});
      }
    }
    const AxisLinks layers(sliding.layers, direction), rows(sliding.rows, direction);
    for (int64_t tap = 0; tap < layers.taps * rows.taps; ++tap) {
      for (int64_t z = 0; z < layers.targets; ++z) {
        const int64_t layer = layers.source(z, tap / rows.taps), row_tap = tap % rows.taps;
        for (int64_t y = 0; y < rows.targets; ++y) {
          const int64_t from = rows.source(y, row_tap);
          source_rows.push_back(layer < 0 || from < 0 ? -1 : layer * rows.sources + from);
        }
      }
    }
  }

  int64_t group_of(int64_t band) const { return band / divide_up(width, kBand); }
  // Counted within the group.
  Span channels_of(int64_t band) const {
    return part_at(band % divide_up(width, kBand), kBand, width);
  }
  ImagePart part_of_target(int64_t band, Span block) const {
    return {target, block, shifted(channels_of(band), group_of(band) * width)};
  }

  // Returns how many links it has listed. There must be room for one for each of the block's
  // pixels.
  int64_t list_links(Span block, int64_t tap, Link* links) const {
    const int64_t* row_of = &source_rows[tap / columns.taps * target.height];
    const std::vector<Link>& in_line = line_links[tap % columns.taps];
    const auto from_column = [&](int64_t x) {
      if (x <= 0 || x >= target.width) return x <= 0 ? in_line.begin() : in_line.end();
      return std::partition_point(in_line.begin(), in_line.end(),
                                  [&](Link link) { return link.target < x * row; });
    };
    const int64_t line = block.begin / target.width;
    int64_t image = line / target.height, y = line % target.height;
    Link* end = links;
    for (int64_t first = line * target.width; first < block.end; first += target.width) {
      if (row_of[y] >= 0) {
        const Link start = {(image * source.height + row_of[y]) * source.width * source.channels,
                            (first - block.begin) * row};
        end = std::transform(from_column(block.begin - first), from_column(block.end - first), end,
                             [=](Link link) {
                               return Link{start.source + link.source, start.target + link.target};
                             });
      }
      if (++y == target.height) y = 0, ++image;
    }
    return end - links;
  }

  const Images source, target;
  const AxisLinks columns;
  const int64_t taps;
  const int64_t depth, width;  // a group's channels, in the source and in the target
  const int64_t bands;         // in all the groups
  // A pixel's room in a buffer. Gaps would crowd a narrow band into a few sets of the cache.
  const int64_t row;
  const Cut blocks;
  // For each column of taps, the links within one line of pixels.
  std::vector<std::vector<Link>> line_links;
  // For each row of taps, and each of the target, counted through all the layers.
  std::vector<int64_t> source_rows;
};

// As many sums as the registers hold.
template <int kBytes, int kVectors>
struct Tile {
  using V = Vectors<float, kBytes>;
  static constexpr int kRows = kVectors == kBytes / 16 ? 6 : kMostRows;

  // Adds to each row at to(r) the sum of left(r, i) times the row at right(i), for i in [0, count).
  template <typename Left, typename Right, typename To>
  [[gnu::always_inline]] static void add_product(int64_t count, const Left& left,
                                                 const Right& right, const To& to) {
    typename V::Vector sums[kRows][kVectors] = {};
    int64_t i = 0;
    do {
      typename V::Vector terms[kVectors];
#pragma GCC unroll 4
      for (int v = 0; v < kVectors; ++v) V::load(right(i) + v * V::kLanes, terms[v]);
#pragma GCC unroll 8
      for (int r = 0; r < kRows; ++r) {
        const float factor = left(r, i);
#pragma GCC unroll 4
        for (int v = 0; v < kVectors; ++v) sums[r][v] += factor * terms[v];
      }
    } while (++i < count);
#pragma GCC unroll 8
    for (int r = 0; r < kRows; ++r) {
      float* row = to(r);
#pragma GCC unroll 4
      for (int v = 0; v < kVectors; ++v) V::add(sums[r][v], row + v * V::kLanes);
    }
  }
};

// The columns in the widest tile.
constexpr int64_t panel_width(int bytes) { return bytes / 16 * bytes / sizeof(float); }

// Calls body(a Tile, its first column) for tiles that cover the columns from `first` to `width`.
template <int kBytes, int kVectors, typename Body>
[[gnu::always_inline]] inline void across_tiles(int64_t first, int64_t width, const Body& body) {
  constexpr int64_t kLanes = kBytes / sizeof(float);
  for (; width - first > (kVectors - 1) * kLanes; first += kVectors * kLanes) {
    body(Tile<kBytes, kVectors>(), first);
  }
  if constexpr (kVectors > 1) across_tiles<kBytes, kVectors / 2>(first, width, body);
}

template <typename Body>
void for_each_tile_width(int64_t width, const Body& body) {
  with_vector_bytes([=](auto bytes) {
    // suits() leaves the narrowest vectors to BLAS.
    if constexpr (bytes > 16) across_tiles<bytes, bytes / 16>(0, width, body);
  });
}

// A matrix with a row for each pixel.
Tensor with_channels_last(const Context& ctx, const Images& images, const Tensor& tensor) {
  if (images.channels_last) return tensor;
  Tensor matrix = ctx.empty({pixels_in(images), images.channels}, DType::float32);
  const Cut runs(pixels_in(images), 1024);
  parallel_for(
      runs.count, grain_for(runs.length * images.channels), [&](int64_t begin, int64_t end) {
        for (int64_t i = begin; i < end; ++i) {
          read_pixels(tensor.data<float>(), {images, runs[i], {0, images.channels}},
                      matrix.data<float>() + runs[i].begin * images.channels, images.channels);
        }
      });
  return matrix;
}

// The filters as images whose channels are the target's, and whose pixels are [depth, taps].
ImagePart part_of_filters(const Plan& plan, Direction direction, int64_t group, Span depths,
                          Span channels) {
  const Span pixels = {depths.begin * plan.taps, depths.end * plan.taps};
  if (direction == Direction::forward) {
    return {{1, plan.target.channels, plan.depth, plan.taps, false},
            pixels,
            shifted(channels, group * plan.width)};
  }
  return {{plan.source.channels, plan.width, 1, plan.taps, false},
          shifted(pixels, group * plan.depth * plan.taps),
          channels};
}

// Lays a band's weights out as [panels, depth, taps, panel's width].
void pack_weights(const Plan& plan, Direction direction, int64_t band, const float* filter,
                  float* panels) {
  const int64_t width = panel_width(vector_bytes()), size = plan.depth * plan.taps * width;
  const Span channels = plan.channels_of(band);
  for (int64_t first = channels.begin; first < channels.end; first += width, panels += size) {
    const Span own = {first, std::min(first + width, channels.end)};
    if (own.size() % 16 != 0) std::fill_n(panels, size, 0);
    read_pixels(filter, part_of_filters(plan, direction, plan.group_of(band), {0, plan.depth}, own),
                panels, width);
  }
}

// Adds what one tap reads of some channels. `links` must go on to the end of the last tile.
void add_tap(const Plan& plan, const Link* links, int64_t count, const float* source,
             const float* panels, int64_t tap, Span depths, int64_t width, float* sums) {
  for_each_tile_width(width, [=, taps = plan.taps, depth = plan.depth](auto tile, int64_t column) {
    constexpr int64_t kWidth = panel_width(sizeof(typename decltype(tile)::V::Vector));
    const float* weights =
        panels + ((column / kWidth * depth + depths.begin) * taps + tap) * kWidth + column % kWidth;
    for (const Link* link = links; link < links + count; link += tile.kRows) {
      const float* pixels[tile.kRows];
      for (int r = 0; r < tile.kRows; ++r) pixels[r] = source + link[r].source + depths.begin;
      tile.add_product(
          depths.size(), [&](int r, int64_t i) { return pixels[r][i]; },
          [=](int64_t i) { return weights + i * taps * kWidth; },
          [=](int r) { return sums + link[r].target + column; });
    }
  });
}

void convolve(const Context& ctx, const Sliding& sliding, int64_t groups, Direction direction,
              const Tensor& given, const Tensor& filter, Tensor* target) {
  const Plan plan(sliding, groups, direction);
  const Tensor source = with_channels_last(ctx, plan.source, given);
  const Cut depths(plan.depth, kMostDepth);
  const int64_t work = plan.blocks.length * plan.depth * plan.taps;
  parallel_for(plan.bands * plan.blocks.count, grain_for(work), [&](int64_t begin, int64_t end) {
    Tensor weights = ctx.empty({plan.depth, plan.taps, kBand}, DType::float32);
    // Its last row takes the sums of the rows that only fill a tile.
    Tensor buffer = ctx.empty({plan.blocks.length + 1, plan.row}, DType::float32);
    std::vector<Link> links(plan.blocks.length + kMostRows);
    for (int64_t task = begin; task < end; ++task) {
      const int64_t band = task / plan.blocks.count;
      const Span block = plan.blocks[task % plan.blocks.count];
      if (task == begin || block.begin == 0) {
        pack_weights(plan, direction, band, filter.data<float>(), weights.data<float>());
      }
      float* sums = buffer.data<float>();
      std::fill_n(sums, buffer.numel(), 0);
      for (int64_t tap = 0; tap < plan.taps; ++tap) {
        const int64_t count = plan.list_links(block, tap, links.data());
        std::fill_n(&links[count], kMostRows, Link{0, plan.blocks.length * plan.row});
        for (int64_t i = 0; i < depths.count; ++i) {
          add_tap(plan, links.data(), count,
                  source.data<float>() + plan.group_of(band) * plan.depth, weights.data<float>(),
                  tap, depths[i], plan.channels_of(band).size(), sums);
        }
      }
      write_pixels(sums, plan.row, plan.part_of_target(band, block), target->data<float>());
    }
  });
}

// Adds to one tap's rows of [depth, taps, kBand]. The depth is at least a tile's rows.
void add_tap_gradient(const Link* links, int64_t count, const float* source, int64_t depth,
                      const float* incoming, int64_t width, float* sums, int64_t row_stride) {
  for_each_tile_width(width, [=](auto tile, int64_t column) {
    alignas(64) float spare[kBand] = {};
    for (int64_t next = 0; next < depth; next += tile.kRows) {
      // The last tile moves back to fit, and drops the rows that it repeats.
      const int64_t first = std::min<int64_t>(next, depth - tile.kRows);
      tile.add_product(
          count, [=](int r, int64_t i) { return (source + first + links[i].source)[r]; },
          [=](int64_t i) { return incoming + column + links[i].target; },
          [&](int r) {
            return first + r < next ? spare : sums + (first + r) * row_stride + column;
          });
    }
  });
}

}  // namespace

bool suits(const Sliding& sliding, int64_t groups) {
  const int64_t inputs = sliding.in.channels / groups, outputs = sliding.out.channels / groups;
  const int64_t taps = sliding.taps();
  const auto fills_vectors = [](int64_t channels) {
    return channels >= 16 && 4 * channels >= 3 * 16 * divide_up(channels, 16);
  };
  if (vector_bytes() == 16 || !fills_vectors(inputs) || !fills_vectors(outputs)) return false;
  // The taps add up one after another, for each stretch of the channels.
  if (is_long_sum<float>(taps * divide_up(std::max(inputs, outputs), kMostDepth))) return false;
  if (pixels_in(sliding.out) < kMostRows) return false;
  // With one tap, an image in NCHW is an operand as it lies, and a good one unless it is tiny.
  return taps > 1 || sliding.in.channels_last || sliding.out.height * sliding.out.width < 32;
}

void forward(const Context& ctx, const Sliding& sliding, int64_t groups, const Tensor& input,
             const Tensor& filter, Tensor* out) {
  convolve(ctx, sliding, groups, Direction::forward, input, filter, out);
}

void input_grad(const Context& ctx, const Sliding& sliding, int64_t groups, const Tensor& filter,
                const Tensor& out_grad, Tensor* result) {
  convolve(ctx, sliding, groups, Direction::backward, out_grad, filter, result);
}

// A small filter's blocks are dealt into shares that are summed apart. Their number depends on the
// shapes alone, so the order of the additions does not depend on the threads.
void filter_grad(const Context& ctx, const Sliding& sliding, int64_t groups, const Tensor& input,
                 const Tensor& out_grad, Tensor* result) {
  const Plan plan(sliding, groups, Direction::forward);
  const Tensor source = with_channels_last(ctx, plan.source, input);
  // Whole tiles, but for the last stretch, which takes the rest.
  const int64_t stretches = std::max<int64_t>((plan.depth + kStretch / 2) / kStretch, 1);
  const int64_t pieces = plan.bands * stretches;
  const int64_t shares = std::max<int64_t>(std::min(16 / pieces, plan.blocks.count / 4), 1);
  Tensor total = ctx.reshape(*result, {1, result->numel()});
  Tensor by_share = shares > 1 ? ctx.empty({shares, result->numel()}, DType::float32) : total;
  const int64_t work = plan.blocks.size / shares * plan.depth / stretches * plan.taps;
  parallel_for(shares * pieces, grain_for(work), [&](int64_t begin, int64_t end) {
    Tensor buffer =
        ctx.empty({std::min(plan.depth, 2 * kStretch), plan.taps, kBand}, DType::float32);
    Tensor incoming = ctx.zeros({plan.blocks.length, plan.row}, DType::float32);
    std::vector<Link> links(plan.blocks.length);
    for (int64_t task = begin; task < end; ++task) {
      const int64_t share = task / pieces, band = task % pieces / stretches;
      const int64_t stretch = task % stretches, group = plan.group_of(band);
      const Span depths = {stretch * kStretch,
                           stretch + 1 < stretches ? (stretch + 1) * kStretch : plan.depth};
      const Span channels = plan.channels_of(band);
      float* sums = buffer.data<float>();
      std::fill_n(sums, depths.size() * plan.taps * kBand, 0);
      RunningSum<float> running(sums, depths.size() * plan.taps * kBand);
      for (int64_t i = share; i < plan.blocks.count; i += shares) {
        read_pixels(out_grad.data<float>(), plan.part_of_target(band, plan.blocks[i]),
                    incoming.data<float>(), plan.row);
        for (int64_t tap = 0; tap < plan.taps; ++tap) {
          const int64_t count = plan.list_links(plan.blocks[i], tap, links.data());
          if (count == 0) continue;
          add_tap_gradient(links.data(), count,
                           source.data<float>() + group * plan.depth + depths.begin, depths.size(),
                           incoming.data<float>(), channels.size(), sums + tap * kBand,
                           plan.taps * kBand);
        }
        running.count_term();
      }
      running.finish();
      write_pixels(sums, kBand, part_of_filters(plan, Direction::forward, group, depths, channels),
                   by_share.data<float>() + share * result->numel());
    }
  });
  if (shares > 1) ctx.sum_to(by_share, &total);
}

}  // namespace opwright::support::direct
