#include "ops/sliding_windows/pixels.h"

#include <algorithm>
#include <utility>

#include "opwright/vectors.h"

namespace opwright::support {
namespace {

// A copy between two matrices. The sizes are the source's.
template <typename T>
struct MatrixCopy {
  const T* from;
  int64_t from_stride;
  T* to;
  int64_t to_stride;
  int64_t rows, columns;
};

// Transposes a square whose side is one vector. Shuffles within 16 bytes are the cheapest, so they
// transpose the small squares, and the others only move those whole.
template <typename T, int kBytes>
class SquareTransposer {
  using V = Vectors<T, kBytes>;
  using Vector = typename V::Vector;
  static constexpr int kSide = V::kLanes;
  static constexpr int kSmall = 16 / sizeof(T);

 public:
  [[gnu::always_inline]] static void run(const T* from, int64_t from_stride, T* to,
                                         int64_t to_stride) {
    Vector lines[kSide];
#pragma GCC unroll 16
    for (int i = 0; i < kSide; ++i) V::load(from + i * from_stride, lines[i]);
    mix_all<1>(lines);
#pragma GCC unroll 16
    for (int i = 0; i < kSide; ++i) V::store(lines[i], to + i * to_stride);
  }

 private:
  // The lane of two vectors, laid end to end, that goes to a lane of their first or second mix.
  static constexpr int source_of(int distance, int half, int lane) {
    if (distance >= kSmall) {
      return (lane & distance ? kSide : 0) + (lane & ~distance) + half * distance;
    }
    return lane % 2 * kSide + lane / kSmall * kSmall + lane % kSmall / 2 + half * kSmall / 2;
  }

  template <int kDistance, int kHalf, int... kLane>
  [[gnu::always_inline]] static void mix(const Vector& a, const Vector& b, Vector& result,
                                         std::integer_sequence<int, kLane...>) {
#if defined(__clang__)
    result = __builtin_shufflevector(a, b, source_of(kDistance, kHalf, kLane)...);
#else
    result = __builtin_shuffle(a, b, decltype(a < b){source_of(kDistance, kHalf, kLane)...});
#endif
  }

  template <int kRound>
  [[gnu::always_inline]] static void mix_all([[maybe_unused]] Vector* lines) {
    if constexpr (kRound < kSide) {
      constexpr int kDistance = kRound < kSmall ? kSmall / 2 / kRound : kRound;
      constexpr auto kAll = std::make_integer_sequence<int, kSide>();
#pragma GCC unroll 16
      for (int i = 0; i < kSide; ++i) {
        if (i & kDistance) continue;
        const Vector a = lines[i], b = lines[i + kDistance];
        mix<kDistance, 0>(a, b, lines[i], kAll);
        mix<kDistance, 1>(a, b, lines[i + kDistance], kAll);
      }
      mix_all<2 * kRound>(lines);
    }
  }
};

// In both of these, a last vector that would hang over the edge moves back to overlap the others.
template <int kBytes, typename T>
[[gnu::always_inline]] inline void copy_transposed(const MatrixCopy<T> copy) {
  constexpr int kSide = kBytes / sizeof(T);
  if constexpr (kBytes < 16) {
    for (int64_t row = 0; row < copy.rows; ++row) {
      for (int64_t i = 0; i < copy.columns; ++i) {
        copy.to[i * copy.to_stride + row] = copy.from[row * copy.from_stride + i];
      }
    }
  } else if (std::min(copy.rows, copy.columns) < kSide) {
    copy_transposed<kBytes / 2>(copy);
  } else {
    // Along the longer side, so that few of the long rows are in use at once.
    const bool is_tall = copy.rows > copy.columns;
    const int64_t along = is_tall ? copy.rows : copy.columns;
    const int64_t across = is_tall ? copy.columns : copy.rows;
    for (int64_t i = 0; i < across; i += kSide) {
      for (int64_t j = 0; j < along; j += kSide) {
        const int64_t row = std::min(is_tall ? j : i, copy.rows - kSide);
        const int64_t column = std::min(is_tall ? i : j, copy.columns - kSide);
        SquareTransposer<T, kBytes>::run(copy.from + row * copy.from_stride + column,
                                         copy.from_stride, copy.to + column * copy.to_stride + row,
                                         copy.to_stride);
      }
    }
  }
}

template <int kBytes, typename T>
[[gnu::always_inline]] inline void copy_straight(const MatrixCopy<T> copy) {
  constexpr int kLanes = kBytes / sizeof(T);
  if constexpr (kBytes < 16) {
    for (int64_t i = 0; i < copy.columns; ++i) {
      for (int64_t row = 0; row < copy.rows; ++row) {
        copy.to[row * copy.to_stride + i] = copy.from[row * copy.from_stride + i];
      }
    }
  } else if (copy.columns < kLanes) {
    copy_straight<kBytes / 2>(copy);
  } else {
    using V = Vectors<T, kBytes>;
    for (int64_t row = 0; row < copy.rows; ++row) {
      for (int64_t i = 0; i < copy.columns; i += kLanes) {
        const int64_t column = std::min(i, copy.columns - kLanes);
        typename V::Vector values;
        V::load(copy.from + row * copy.from_stride + column, values);
        V::store(values, copy.to + row * copy.to_stride + column);
      }
    }
  }
}

template <typename T>
[[gnu::noinline]] void copy_matrix(const MatrixCopy<T>& copy, bool transposes) {
  with_vector_bytes(
      [=](auto bytes) { transposes ? copy_transposed<bytes>(copy) : copy_straight<bytes>(copy); });
}

// Calls visit(offset in the images, first row of the matrix, rows) for each image of an NCHW part.
template <typename Visit>
void for_each_image(const ImagePart& part, int64_t plane, const Visit& visit) {
  int64_t image = part.pixels.begin / plane;
  for (int64_t pixel = part.pixels.begin; pixel < part.pixels.end; ++image) {
    const int64_t end = std::min(part.pixels.end, (image + 1) * plane);
    visit((image * part.images.channels + part.channels.begin - image) * plane + pixel,
          pixel - part.pixels.begin, end - pixel);
    pixel = end;
  }
}

}  // namespace

template <typename T>
void read_pixels(const T* images, const ImagePart& part, T* matrix, int64_t row_stride) {
  const int64_t depth = part.images.channels, plane = part.images.height * part.images.width;
  const int64_t channels = part.channels.size();
  if (part.images.channels_last || plane == 1) {
    const T* first = images + part.pixels.begin * depth + part.channels.begin;
    return copy_matrix<T>({first, depth, matrix, row_stride, part.pixels.size(), channels}, false);
  }
  for_each_image(part, plane, [&](int64_t offset, int64_t row, int64_t rows) {
    copy_matrix<T>({images + offset, plane, matrix + row * row_stride, row_stride, channels, rows},
                   true);
  });
}

template <typename T>
void write_pixels(const T* matrix, int64_t row_stride, const ImagePart& part, T* images) {
  const int64_t depth = part.images.channels, plane = part.images.height * part.images.width;
  const int64_t channels = part.channels.size();
  if (part.images.channels_last || plane == 1) {
    T* first = images + part.pixels.begin * depth + part.channels.begin;
    return copy_matrix<T>({matrix, row_stride, first, depth, part.pixels.size(), channels}, false);
  }
  for_each_image(part, plane, [&](int64_t offset, int64_t row, int64_t rows) {
    copy_matrix<T>({matrix + row * row_stride, row_stride, images + offset, plane, rows, channels},
                   true);
  });
}

template void read_pixels(const float*, const ImagePart&, float*, int64_t);
template void read_pixels(const double*, const ImagePart&, double*, int64_t);
template void write_pixels(const float*, int64_t, const ImagePart&, float*);
template void write_pixels(const double*, int64_t, const ImagePart&, double*);

}  // namespace opwright::support
