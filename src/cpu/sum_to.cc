// Sums over axes. Short runs add up in the element type, and runs add up in double, so the error
// does not grow with the length. The order of additions does not depend on the thread count.
#include "core/backends.h"
#include "core/strided.h"
#include "cpu/copy.h"
#include "opwright/parallel.h"
#include "opwright/vectorized.h"

namespace opwright {
namespace {

template <typename T>
using Total = std::conditional_t<std::is_floating_point_v<T>, double, T>;

// The CPU's own prefetching starts afresh in each page. An address past the data does no harm.
template <typename T>
[[gnu::always_inline]] inline void prefetch_next_page(const T* values, size_t count) {
  const uintptr_t start = reinterpret_cast<uintptr_t>(values) + 4096;
  for (size_t byte = 0; byte < count * sizeof(T); byte += 64) {
    __builtin_prefetch(reinterpret_cast<const void*>(start + byte));
  }
}

template <typename T>
[[gnu::always_inline]] inline Total<T> sum_of_four(const T* values) {
  return (Total<T>{values[0]} + values[2]) + (Total<T>{values[1]} + values[3]);
}

template <typename T>
[[gnu::always_inline]] inline Total<T> sum_run(const T* values, int64_t count) {
  constexpr int64_t kLanes = 32;
  constexpr int64_t kBlock = 32 * kLanes;
  Total<T> total = 0;
  int64_t i = 0;
  while (count - i >= kLanes) {
    T lanes[kLanes] = {};
    for (const int64_t stop = std::min(count, i + kBlock); i + kLanes <= stop; i += kLanes) {
      prefetch_next_page(values + i, kLanes);
#pragma omp simd
      for (int64_t lane = 0; lane < kLanes; ++lane) lanes[lane] += values[i + lane];
    }
    for (int64_t lane = 0; lane < 16; ++lane) lanes[lane] += lanes[lane + 16];
    for (int64_t lane = 0; lane < 8; ++lane) lanes[lane] += lanes[lane + 8];
    for (int64_t lane = 0; lane < 4; ++lane) lanes[lane] += lanes[lane + 4];
    total += sum_of_four(lanes);
  }
  if (count - i >= 8) {
    T lanes[4] = {};
    for (; i + 4 <= count; i += 4) {
#pragma omp simd
      for (int64_t lane = 0; lane < 4; ++lane) lanes[lane] += values[i + lane];
    }
    total += sum_of_four(lanes);
  }
  for (; i < count; ++i) total += values[i];
  return total;
}

template <typename T>
void sum_rows(const T* source, int64_t rows, int64_t length, T* target) {
  constexpr int64_t kPiece = 1 << 16;
  if (length <= kPiece) {
    parallel_for(rows, 2 * grain_for(length), [&](int64_t begin, int64_t end) {
      vectorized([=] {
        for (int64_t row = begin; row < end; ++row) {
          target[row] = static_cast<T>(sum_run(source + row * length, length));
        }
      });
    });
    return;
  }
  const int64_t pieces = (length + kPiece - 1) / kPiece;
  std::vector<Total<T>> totals(rows * pieces);
  parallel_for(rows * pieces, 1, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      const int64_t start = i % pieces * kPiece;
      const T* values = source + i / pieces * length + start;
      const int64_t count = std::min(kPiece, length - start);
      totals[i] = vectorized([=] { return sum_run(values, count); });
    }
  });
  for (int64_t row = 0; row < rows; ++row) {
    target[row] = static_cast<T>(sum_run(&totals[row * pieces], pieces));
  }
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
