// Sums over axes. Short runs add up in the element type, and runs add up in double, so the error
// does not grow with the length. The order of additions does not depend on the thread count.
#include <cstring>
#include <utility>

#include "core/backends.h"
#include "core/strided.h"
#include "cpu/copy.h"
#include "opwright/parallel.h"
#include "opwright/vectorized.h"

namespace opwright {
namespace {

template <typename T>
using Total = std::conditional_t<std::is_floating_point_v<T>, double, T>;

// A running sum in four sets of lanes, so that no addition waits for the one before. A set is 32
// bytes whatever the width of the vectors, so the order of the additions is the same on any CPU.
template <typename T, int kBytes>
class VectorSum {
 public:
  static constexpr int64_t kLanes = 32 / sizeof(T);
  static constexpr int64_t kStep = 4 * kLanes;

  // Adds kLanes values to each of the first kSets sets.
  template <int kSets>
  [[gnu::always_inline]] void add(const T* values) {
#pragma GCC unroll 8
    for (int i = 0; i < kSets * kParts; ++i) {
      Vector terms;
      std::memcpy(&terms, values + i * kLanes / kParts, kBytes);
      sums_[i] += terms;
    }
  }

  [[gnu::always_inline]] Total<T> total() const {
    typedef T Half __attribute__((vector_size(16)));
    Half halves[2];
#pragma GCC unroll 2
    for (int i = 0; i < kParts; ++i) {
      const Vector* part = sums_ + i;
      const Vector all = (part[0] + part[kParts]) + (part[2 * kParts] + part[3 * kParts]);
      std::memcpy(halves + i, &all, kBytes);
    }
    const Half sum = halves[0] + halves[1];
    if constexpr (sizeof(T) == 8) {
      return sum[0] + sum[1];
    } else {
      return Total<T>{sum[0] + sum[2]} + (sum[1] + sum[3]);
    }
  }

 private:
  typedef T Vector __attribute__((vector_size(kBytes)));
  static constexpr int kParts = 32 / kBytes;  // the vectors in a set

  Vector sums_[4 * kParts] = {};
};

// Sums a run, and with kBoth another in the same order. Memory is quicker to read in two streams
// than in one, and prefetching only gets in their way.
template <int kBytes, bool kBoth, typename T>
[[gnu::always_inline]] inline std::pair<Total<T>, Total<T>> sum_runs(const T* one, const T* other,
                                                                     int64_t count) {
  using Sum = VectorSum<T, kBytes>;
  Total<T> first = 0, second = 0;
  int64_t i = 0;
  while (count - i >= Sum::kLanes) {
    Sum of_one, of_other;
    const int64_t stop = std::min(count, i + 32 * Sum::kStep);
    for (; i + Sum::kStep <= stop; i += Sum::kStep) {
      of_one.template add<4>(one + i);
      if (kBoth) of_other.template add<4>(other + i);
    }
    for (; i + Sum::kLanes <= stop; i += Sum::kLanes) {
      of_one.template add<1>(one + i);
      if (kBoth) of_other.template add<1>(other + i);
    }
    first += of_one.total();
    if (kBoth) second += of_other.total();
  }
#pragma GCC unroll 8
  for (int64_t k = 0; k < Sum::kLanes - 1; ++k) {
    if (i + k >= count) break;
    first += one[i + k];
    if (kBoth) second += other[i + k];
  }
  return {first, second};
}

// Sums `count` runs that follow each other, with one stream in each half of them.
template <int kBytes, typename T, typename Result>
[[gnu::always_inline]] inline void sum_in_two_streams(const T* source, int64_t count,
                                                      int64_t length, Result* results) {
  const int64_t half = count / 2;
  for (int64_t i = 0; i < half; ++i) {
    const auto sums =
        sum_runs<kBytes, true>(source + i * length, source + (half + i) * length, length);
    results[i] = static_cast<Result>(sums.first);
    results[half + i] = static_cast<Result>(sums.second);
  }
  if (count % 2 == 0) return;
  const T* last = source + (count - 1) * length;
  results[count - 1] = static_cast<Result>(sum_runs<kBytes, false>(last, last, length).first);
}

template <typename T, typename Result>
void sum_each_run(const T* source, int64_t count, int64_t length, Result* results) {
#if defined(__x86_64__)
  // AVX-512 would read memory no quicker, and leave more of a short run to add one by one.
  if (detail::vector_level != detail::VectorLevel::baseline) {
    return detail::run_avx2([=] { sum_in_two_streams<32>(source, count, length, results); });
  }
#endif
  sum_in_two_streams<16>(source, count, length, results);
}

template <typename T>
void sum_rows(const T* source, int64_t rows, int64_t length, T* target) {
  constexpr int64_t kPiece = 1 << 16;
  if (length <= kPiece) {
    parallel_for(rows, 2 * grain_for(length), [&](int64_t begin, int64_t end) {
      sum_each_run(source + begin * length, end - begin, length, target + begin);
    });
    return;
  }
  const int64_t pieces = (length + kPiece - 1) / kPiece;
  std::vector<Total<T>> totals(rows * pieces);
  parallel_for(rows * pieces, 1, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin, count; i < end; i += count) {
      const int64_t start = i % pieces * kPiece;
      // The whole pieces of a row go together, and a short last one by itself.
      count = std::clamp<int64_t>((length - start) / kPiece, 1, end - i);
      sum_each_run(source + i / pieces * length + start, count, std::min(kPiece, length - start),
                   &totals[i]);
    }
  });
  sum_each_run(totals.data(), rows, pieces, target);
}

constexpr int64_t kTile = 2048;

// Adds `rows` rows of at most kTile columns.
template <typename T, typename Result>
[[gnu::always_inline]] inline void sum_tile(const T* source, int64_t rows, int64_t stride,
                                            int64_t width, Result* target) {
  constexpr int64_t kGroup = 8;
  alignas(64) Total<T> totals[kTile];
  std::fill_n(totals, width, 0);
  int64_t row = 0;
  for (; row + kGroup <= rows; row += kGroup) {
    const T* group = source + row * stride;
    OPWRIGHT_INDEPENDENT
    for (int64_t i = 0; i < width; ++i) {
      T sum = group[i];
      for (int64_t k = 1; k < kGroup; ++k) sum += group[k * stride + i];
      totals[i] += sum;
    }
  }
  for (; row < rows; ++row) {
    for (int64_t i = 0; i < width; ++i) totals[i] += source[row * stride + i];
  }
  for (int64_t i = 0; i < width; ++i) target[i] = static_cast<Result>(totals[i]);
}

// Sums each of `bands` equal bands of rows, into a target of [outer, bands, inner].
template <typename T, typename Result>
void sum_bands(const T* source, AxisSplit split, int64_t bands, Result* target) {
  const int64_t tiles = (split.inner + kTile - 1) / kTile;
  const int64_t width = (split.inner + tiles - 1) / tiles;
  const int64_t grain = grain_for(split.size / bands * width / 2);
  parallel_for(split.outer * bands * tiles, grain, [&](int64_t begin, int64_t end) {
    vectorized([=] {
      for (int64_t job = begin; job < end; ++job) {
        const int64_t band = job / tiles;
        const int64_t row = band * split.size / bands;
        const int64_t column = job % tiles * width;
        sum_tile(source + row * split.inner + column, (band + 1) * split.size / bands - row,
                 split.inner, std::min(width, split.inner - column),
                 target + band * split.inner + column);
      }
    });
  });
}

// Threads share out bands of rows, which read memory in order as narrow tiles would not.
template <typename T>
void sum_columns(const T* source, AxisSplit split, T* target) {
  constexpr int64_t kMostJobs = 64;
  const int64_t jobs = split.outer * ((split.inner + kTile - 1) / kTile);
  const int64_t least_rows = std::max<int64_t>(120, 2 * grain_for(split.inner));
  const int64_t bands = std::min(split.size / least_rows, kMostJobs / jobs);
  if (bands < 2) return sum_bands(source, split, 1, target);
  Tensor totals = Tensor::empty({split.outer, bands, split.inner}, dtype_of<Total<T>>);
  sum_bands(source, split, bands, totals.data<Total<T>>());
  sum_bands(totals.data<Total<T>>(), {split.outer, bands, split.inner}, 1, target);
}

template <typename T>
void sum_axis(const Tensor& source, AxisSplit split, Tensor* target) {
  if (split.inner == 1) {
    sum_rows(source.data<T>(), split.outer, split.size, target->data<T>());
  } else {
    sum_columns(source.data<T>(), split, target->data<T>());
  }
}

// Above this many elements, a source that must be converted is converted piece by piece.
constexpr int64_t kMostConverted = 1 << 22;

// Sums the two halves of the first long axis apart, so that no copy of the whole is made.
void sum_halves(const Context& ctx, const Tensor& source, DType dtype, const Tensor& target) {
  size_t axis = 0;
  while (source.shape()[axis] == 1) ++axis;
  Shape aligned(source.rank() - target.rank(), 1);
  aligned.append(target.shape().begin(), target.shape().end());
  const bool is_summed = aligned[axis] == 1;
  const auto part = [&](const Tensor& whole, int half) {
    Shape shape = whole.shape();
    const int64_t middle = shape[axis] / 2;
    shape[axis] = half ? shape[axis] - middle : middle;
    return whole.as_strided(shape, whole.strides(), half * middle * whole.strides()[axis]);
  };
  Tensor result = ctx.reshape(target, aligned);
  aligned[axis] = 2;
  const Tensor sums = is_summed ? ctx.empty(aligned, dtype) : result;
  for (const int half : {0, 1}) {
    Tensor sum = part(sums, half);
    ctx.sum_to(part(source, half), &sum);
  }
  if (is_summed) ctx.sum_to(sums, &result);
}

}  // namespace

void Context::sum_to(const Tensor& source, Tensor* target) const {
  Shape shape = source.shape();
  IntArray target_strides = detail::broadcast_strides(*target, shape);
  if (!target->is_contiguous()) throw ValueError("sum_to needs a contiguous target");
  if (target->numel() == 0 || target->place() == Place::meta()) return;
  if (source.numel() == 0) return fill(0, target);
  if (detail::is_device(source.place()) || detail::is_device(target->place())) {
    if (source.place() == target->place() && backend_of(source.place()).sum_to(source, target))
      return;
    Tensor sums = Tensor::empty(target->shape(), target->dtype());
    Context().sum_to(detail::moved_to(source, Place::cpu()), &sums);
    return copy(sums, target);
  }

  const DType dtype = is_floating(source.dtype()) ? widened(source.dtype()) : DType::int64;
  const bool copies = source.dtype() != dtype || !source.is_contiguous();
  if (copies && source.numel() > kMostConverted && source.numel() / 8 > target->numel()) {
    return sum_halves(*this, source, dtype, *target);
  }
  Tensor partial = contiguous(source, dtype);
  detail::merge_axes(shape, &target_strides, 1);
  for (size_t axis = shape.size(); axis-- > 0;) {
    if (target_strides[axis] != 0) continue;
    const AxisSplit split = split_at_axis(shape, axis);
    shape[axis] = 1;
    const bool is_last = split.outer * split.inner == target->numel() && target->dtype() == dtype;
    Tensor next = is_last ? *target : empty(shape, dtype);
    const auto sum = dtype == DType::float32   ? sum_axis<float>
                     : dtype == DType::float64 ? sum_axis<double>
                                               : sum_axis<int64_t>;
    sum(partial, split, &next);
    if (is_last) return;
    partial = std::move(next);
  }
  copy(reshape(partial, target->shape()), target);
}

}  // namespace opwright
