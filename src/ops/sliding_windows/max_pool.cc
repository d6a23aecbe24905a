// One vector searches a window in several channels at once. NHWC is searched where it lies. In
// NCHW, neighbouring planes are first interleaved, a band of rows at a time.
#include "ops/sliding_windows/max_pool.h"

#include <limits>
#include <vector>

#include "ops/sliding_windows/pixels.h"
#include "opwright/vectors.h"

namespace opwright::support {
namespace {

// Some rows of windows on one image of [height, width, depth].
struct PoolBand {
  const Span *rows, *rows_end;
  const Span *columns, *columns_end;
  int64_t width, depth;
  int64_t first_pixel;  // the one that the band's input starts with
};

// The winners of one window, in kVectors vectors of channels, or with kAlone in one channel.
template <typename T, int kBytes, int kVectors, bool kAlone = false>
struct Winners {
  using V = Vectors<T, kBytes>;
  using Vector = typename V::Vector;
  using Index = std::conditional_t<sizeof(T) == 4, int32_t, int64_t>;
  using Indices = typename Vectors<Index, kBytes>::Vector;
  static constexpr int kChannels = kAlone ? 1 : kVectors * V::kLanes;

  [[gnu::always_inline]] static void load(const T* from, [[maybe_unused]] int v, Vector& to) {
    if constexpr (kAlone) {
      to = Vector{*from};
    } else {
      V::load(from + v * V::kLanes, to);
    }
  }

  // Calls visit(v, offset, its distance from the corner in each lane) for the window's pixels.
  template <typename Visit>
  [[gnu::always_inline]] void for_each_vector(const Visit& visit) const {
    Indices here = {};
    int64_t offset = (corner - band.first_pixel) * band.depth;
    const int64_t skipped = band.width - width;
    int64_t rows_left = height;
    do {
      int64_t left = width;
      do {
#pragma GCC unroll 4
        for (int v = 0; v < kVectors; ++v) visit(v, offset, here);
        offset += band.depth;
        here += 1;
      } while (--left > 0);
      offset += skipped * band.depth;
      here += static_cast<Index>(skipped);
    } while (--rows_left > 0);
  }

  [[gnu::always_inline]] Winners(const PoolBand& band, Span rows, Span columns, const T* x)
      : band(band),
        corner(rows.begin * band.width + columns.begin),
        height(rows.size()),
        width(columns.size()) {
    // NaN is followed apart: GCC would take a choice on two conditions lane by lane.
    Vector nan[kVectors] = {};
    Indices nan_at[kVectors];
#pragma GCC unroll 4
    for (int v = 0; v < kVectors; ++v) {
      largest[v] = Vector{} - std::numeric_limits<T>::infinity();
      best[v] = Indices{};
      nan_at[v] = Indices{} - 1;
    }
    for_each_vector([&](int v, int64_t offset, const Indices& here) {
      Vector value;
      load(x + offset, v, value);
      best[v] = value > largest[v] ? here : best[v];
      largest[v] = value > largest[v] ? value : largest[v];
      nan_at[v] = value != value ? here : nan_at[v];
      nan[v] = value != value ? value : nan[v];
    });
#pragma GCC unroll 4
    for (int v = 0; v < kVectors; ++v) {
      best[v] = nan_at[v] < 0 ? best[v] : nan_at[v];
      largest[v] = nan[v] != nan[v] ? nan[v] : largest[v];
    }
  }

  [[gnu::always_inline]] void store_values(T* out) const {
    if constexpr (kAlone) return void(*out = largest[0][0]);
#pragma GCC unroll 4
    for (int v = 0; v < kVectors; ++v) V::store(largest[v], out + v * V::kLanes);
  }

  [[gnu::always_inline]] void store_distances(Index* out) const {
    if constexpr (kAlone) return void(*out = best[0][0]);
#pragma GCC unroll 4
    for (int v = 0; v < kVectors; ++v) Vectors<Index, kBytes>::store(best[v], out + v * V::kLanes);
  }

  // Of at most `planes` channels, which are `plane` apart.
  [[gnu::always_inline]] void store_mask(int32_t* mask, int64_t plane, int64_t planes) const {
    Index distances[kChannels];
    store_distances(distances);
    const int64_t count = std::min<int64_t>(kChannels, planes);
#pragma GCC unroll 1
    for (int64_t k = 0; k < count; ++k) mask[k * plane] = corner + distances[k];
  }

  [[gnu::always_inline]] void add_gradient(const T* g, T* x_grad) const {
    // A small window is quicker to go over again than its winners are to visit one by one.
    if (!kAlone && height * width < V::kLanes) {
      Vector incoming[kVectors];
#pragma GCC unroll 4
      for (int v = 0; v < kVectors; ++v) load(g, v, incoming[v]);
      return for_each_vector([&](int v, int64_t offset, const Indices& here) {
        V::add(best[v] == here ? incoming[v] : Vector{}, x_grad + offset + v * V::kLanes);
      });
    }
    Index distances[kChannels];
    store_distances(distances);
#pragma GCC unroll 4
    for (int k = 0; k < kChannels; ++k) {
      x_grad[(corner - band.first_pixel + distances[k]) * band.depth + k] += g[k];
    }
  }

  const PoolBand& band;
  const int64_t corner, height, width;  // of the window, which is not empty
  Vector largest[kVectors];
  Indices best[kVectors];  // as distances from the corner
};

template <typename Type>
struct Named {
  using type = Type;
};

// Calls found(winners, their window's number in the band, their first channel).
template <typename T, typename Found>
void search_band(const PoolBand& given, const T* x, const Found& found) {
  with_vector_bytes([=](auto bytes) {
    const PoolBand band = given;
    int64_t window = 0;
    for (const Span* row = band.rows; row != band.rows_end; ++row) {
      for (const Span* column = band.columns; column != band.columns_end; ++column) {
        int64_t channel = 0;
        const auto take = [&](auto named) {
          using Some = typename decltype(named)::type;
          for (; band.depth - channel >= Some::kChannels; channel += Some::kChannels) {
            found(Some(band, *row, *column, x + channel), window, channel);
          }
        };
        take(Named<Winners<T, bytes, 4>>());
        take(Named<Winners<T, bytes, 1>>());
        if constexpr (bytes > 16) take(Named<Winners<T, 16, 1>>());
        take(Named<Winners<T, 16, 1, true>>());
        ++window;
      }
    }
  });
}

std::vector<Span> spans_of(const Windows& windows) {
  std::vector<Span> spans(windows.count);
  for (int64_t i = 0; i < windows.count; ++i) spans[i] = windows.span(i);
  return spans;
}

// A band's share of one tensor, with its channels last: where it lies, or else in a buffer.
template <typename T>
struct PoolShare {
  bool is_in_place() const { return part.images.channels_last || depth == 1; }

  template <typename Element>
  Element* place_in(Element* tensor) const {
    const int64_t plane = part.images.height * part.images.width;
    return is_in_place() ? tensor + part.channels.begin * plane + part.pixels.begin * depth
                         : buffer;
  }
  const T* read(const T* tensor) const {
    if (is_in_place()) return place_in(tensor);
    if (part.channels.size() < depth) std::fill_n(buffer, part.pixels.size() * depth, 0);
    read_pixels(tensor, part, buffer, depth);
    return buffer;
  }
  void write(T* tensor) const {
    if (!is_in_place()) write_pixels(buffer, depth, part, tensor);
  }

  ImagePart part;
  int64_t depth;
  T* buffer;
};

// The bands' inputs cover the image, even its rows that are in no window.
template <typename T>
struct PoolPiece {
  PoolBand band;
  PoolShare<T> in, in_grad, out;
  int64_t pixels_seen;  // how many of the input's first were in the band before too
};

// Calls body(piece) for each band of each image, or of each group of planes, from the top down.
template <typename T, typename Body>
void for_each_pool_band(const Context& ctx, const Sliding& sliding, bool has_grad,
                        const Body& body) {
  const bool interleaves = !sliding.in.channels_last;
  const Images in = interleaves ? as_one_image(sliding.in) : sliding.in;
  const Images out = interleaves ? as_one_image(sliding.out) : sliding.out;
  const std::vector<Span> rows = spans_of(sliding.rows), columns = spans_of(sliding.columns);
  constexpr int64_t kNarrowest = 16 / sizeof(T), kBandSize = (64 << 10) / sizeof(T);
  // Planes that fill whole vectors, and several at once if they are small.
  const int64_t vectors = in.height * in.width <= 128 ? 4 : 1;
  const int64_t group = interleaves ? std::min(in.channels, vectors * 4 * kNarrowest) : in.channels;
  const auto depth_for = [=](int64_t channels) {
    return interleaves && channels > 1 ? divide_up(channels, kNarrowest) * kNarrowest : channels;
  };
  const int64_t groups = divide_up(in.channels, group), most_depth = depth_for(group);

  // Tall enough that little is interleaved twice.
  const int64_t least_height = 4 * rows[out.height / 2].size();
  const int64_t height = std::max(kBandSize / (in.width * most_depth), least_height);
  const int64_t band_rows = divide_up(out.height, divide_up(in.height, height));
  const auto input_of = [&](Span band) {
    return Span{band.begin == 0 ? 0 : std::min(rows[band.begin].begin, rows[band.begin - 1].end),
                band.end == out.height ? in.height : rows[band.end - 1].end};
  };
  int64_t most_rows = 0;
  for (int64_t i = 0; i * band_rows < out.height; ++i) {
    most_rows = std::max(most_rows, input_of(part_at(i, band_rows, out.height)).size());
  }

  const int64_t work = group * (in.height * in.width + 2 * out.height * out.width) / 2;
  parallel_for(in.batch * groups, grain_for(work), [&](int64_t begin, int64_t end) {
    const int64_t buffered = interleaves && group > 1 ? most_depth : 0;
    const int64_t in_size = most_rows * in.width * buffered;
    const int64_t out_size = band_rows * out.width * buffered;
    Tensor scratch = ctx.empty({out_size + in_size * (1 + has_grad)}, dtype_of<T>);
    for (int64_t task = begin; task < end; ++task) {
      const Span channels = part_at(task % groups, group, in.channels);
      const int64_t depth = depth_for(channels.size());
      const auto share = [&](const Images& images, Span lines, int64_t offset) {
        const int64_t top = task / groups * images.height;
        const Span pixels = {(top + lines.begin) * images.width, (top + lines.end) * images.width};
        return PoolShare<T>{{images, pixels, channels}, depth, scratch.data<T>() + offset};
      };
      for (int64_t i = 0, seen = 0; i * band_rows < out.height; ++i) {
        const Span band = part_at(i, band_rows, out.height), lines = input_of(band);
        body(PoolPiece<T>{{rows.data() + band.begin, rows.data() + band.end, columns.data(),
                           columns.data() + out.width, in.width, depth, lines.begin * in.width},
                          share(in, lines, out_size),
                          share(in, lines, out_size + in_size),
                          share(out, band, 0),
                          (seen - lines.begin) * in.width});
        seen = lines.end;
      }
    }
  });
}

}  // namespace

template <typename T>
void take_largest(const Context& ctx, const Sliding& sliding, const T* x, T* out, int32_t* mask) {
  const int64_t plane = sliding.out.height * sliding.out.width;
  for_each_pool_band<T>(ctx, sliding, false, [&](const PoolPiece<T>& piece) {
    const auto keep = [to = piece.out.place_in(out), depth = piece.band.depth](
                          const auto& winners, int64_t window, int64_t channel) {
      winners.store_values(to + window * depth + channel);
    };
    if (!mask) {
      search_band(piece.band, piece.in.read(x), keep);
    } else {
      const ImagePart& part = piece.out.part;
      search_band(
          piece.band, piece.in.read(x),
          [=, to = mask + part.channels.begin * plane + part.pixels.begin,
           planes = part.channels.size()](const auto& winners, int64_t window, int64_t channel) {
            keep(winners, window, channel);
            winners.store_mask(to + channel * plane + window, plane, planes - channel);
          });
    }
    piece.out.write(out);
  });
}

template <typename T>
void spread_to_largest(const Context& ctx, const Sliding& sliding, const T* x, const T* out_grad,
                       T* x_grad) {
  for_each_pool_band<T>(ctx, sliding, true, [&](const PoolPiece<T>& piece) {
    const int64_t depth = piece.band.depth;
    PoolShare<T> seen = piece.in_grad;
    seen.part.pixels.end = seen.part.pixels.begin + piece.pixels_seen;
    seen.read(x_grad);
    T* sums = piece.in_grad.place_in(x_grad);
    std::fill(sums + piece.pixels_seen * depth, sums + piece.in.part.pixels.size() * depth, 0);
    search_band(
        piece.band, piece.in.read(x),
        [=, g = piece.out.read(out_grad)](const auto& winners, int64_t window, int64_t channel) {
          winners.add_gradient(g + window * depth + channel, sums + channel);
        });
    piece.in_grad.write(x_grad);
  });
}

template void take_largest(const Context&, const Sliding&, const float*, float*, int32_t*);
template void take_largest(const Context&, const Sliding&, const double*, double*, int32_t*);
template void spread_to_largest(const Context&, const Sliding&, const float*, const float*, float*);
template void spread_to_largest(const Context&, const Sliding&, const double*, const double*,
                                double*);

}  // namespace opwright::support
