// Sums over axes. Short runs add up in the element type, and runs add up in double, so the error
// does not grow with the length. The order of additions does not depend on the thread count.
#include "core/strided.h"
#include "opwright/context.h"
#include "opwright/parallel.h"
#include "opwright/vectorized.h"

namespace opwright {
namespace {

template <typename T>
using Total = std::conditional_t<std::is_floating_point_v<T>, double, T>;

template <typename T>
[[gnu::always_inline]] inline Total<T> sum_run(const T* values, int64_t count) {
  constexpr int64_t kLanes = 32;
  constexpr int64_t kBlock = 32 * kLanes;
  Total<T> total = 0;
  int64_t i = 0;
  while (count - i >= kLanes) {
    T lanes[kLanes] = {};
    for (const int64_t stop = std::min(count, i + kBlock); i + kLanes <= stop; i += kLanes) {
#pragma omp simd
      for (int64_t lane = 0; lane < kLanes; ++lane) lanes[lane] += values[i + lane];
    }
    for (int64_t lane = 0; lane < 16; ++lane) lanes[lane] += lanes[lane + 16];
    for (int64_t lane = 0; lane < 8; ++lane) lanes[lane] += lanes[lane + 8];
    for (int64_t lane = 0; lane < 8; ++lane) total += lanes[lane];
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

constexpr int64_t kTile = 512;

// Adds `rows` rows of at most kTile columns.
template <typename T>
[[gnu::always_inline]] inline void sum_tile(const T* source, int64_t rows, int64_t stride,
                                            int64_t width, T* target) {
  constexpr int64_t kGroup = 8;
  Total<T> totals[kTile];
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
  for (int64_t i = 0; i < width; ++i) target[i] = static_cast<T>(totals[i]);
}

template <typename T>
void sum_columns(const T* source, AxisSplit split, T* target) {
  const int64_t tiles = (split.inner + kTile - 1) / kTile;
  const int64_t grain = grain_for(split.size * std::min(split.inner, kTile) / 2);
  parallel_for(split.outer * tiles, grain, [&](int64_t begin, int64_t end) {
    vectorized([=] {
      for (int64_t job = begin; job < end; ++job) {
        const int64_t outer = job / tiles;
        const int64_t first = job % tiles * kTile;
        sum_tile(source + outer * split.size * split.inner + first, split.size, split.inner,
                 std::min(kTile, split.inner - first), target + outer * split.inner + first);
      }
    });
  });
}

template <typename T>
void sum_axis(const Tensor& source, AxisSplit split, Tensor* target) {
  if (split.inner == 1) {
    sum_rows(source.data<T>(), split.outer, split.size, target->data<T>());
  } else {
    sum_columns(source.data<T>(), split, target->data<T>());
  }
}

}  // namespace

void Context::sum_to(const Tensor& source, Tensor* target) const {
  Shape shape = source.shape();
  IntArray target_strides = detail::broadcast_strides(*target, shape);
  if (!target->is_contiguous()) throw ValueError("sum_to needs a contiguous target");
  if (target->numel() == 0 || target->place() == Place::meta()) return;
  if (source.numel() == 0) return fill(0, target);

  const DType dtype = is_floating(source.dtype()) ? widened(source.dtype()) : DType::int64;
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
