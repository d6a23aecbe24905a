#include "cpu/sweeps/rows.h"

#include "core/strided.h"
#include "cpu/transpose.h"
#include "opwright/detail/half.h"
#include "opwright/detail/strips.h"

namespace opwright::detail::sweeps {
namespace {

// With a call for each row, short rows of 16-bit floats would cost several times as much.
template <typename From, typename To, int kWidth>
void convert_in_strips(const Rows& source, const Rows& target, int64_t rows, int64_t count) {
  vectorized([source, target, rows, count] {
    for (int64_t row = 0; row < rows; ++row) {
      const From* from = reinterpret_cast<const From*>(source.data) + row * source.row_stride;
      To* to = reinterpret_cast<To*>(target.data) + row * target.row_stride;
      for (int64_t next = 0; next < count; next += kWidth) {
        const int64_t first = std::min(next, count - kWidth);
#pragma omp simd
        for (int k = 0; k < kWidth; ++k) to[first + k] = convert_element<To>(from[first + k]);
      }
    }
  });
}

template <typename From, typename To>
bool try_strips(const Rows& source, const Rows& target, int64_t rows, int64_t count) {
  if (source.dtype != dtype_of<From> || target.dtype != dtype_of<To>) return false;
  // A whole vector of 16-bit floats is two strips.
  (count >= 2 * kLanes ? convert_in_strips<From, To, 2 * kLanes>
                       : convert_in_strips<From, To, kLanes>)(source, target, rows, count);
  return true;
}

bool are_end_to_end(const Rows& rows, int64_t count) {
  return rows.row_stride == count * rows.stride;
}

void row_by_row(RowCopy copy, const Rows& source, const Rows& target, int64_t rows, int64_t count) {
  const int64_t source_bytes = source.row_stride * static_cast<int64_t>(size_of(source.dtype));
  const int64_t target_bytes = target.row_stride * static_cast<int64_t>(size_of(target.dtype));
  for (int64_t row = 0; row < rows; ++row) {
    copy(source.data + row * source_bytes, source.stride, target.data + row * target_bytes,
         target.stride, count);
  }
}

}  // namespace

void copy_rows(const Rows& source, const Rows& target, int64_t rows, int64_t count) {
  const RowCopy copy = row_copy(source.dtype, target.dtype);
  if (rows == 1 || (are_end_to_end(source, count) && are_end_to_end(target, count))) {
    return copy(source.data, source.stride, target.data, target.stride, rows * count);
  }
  if (source.stride == 1 && target.stride == 1 && count >= kLanes &&
      (try_strips<bfloat16, float>(source, target, rows, count) ||
       try_strips<float, bfloat16>(source, target, rows, count) ||
       try_strips<float16, float>(source, target, rows, count) ||
       try_strips<float, float16>(source, target, rows, count))) {
    return;
  }
  // Whichever side is a tensor has its rows side by side.
  if (source.dtype == target.dtype && size_of(source.dtype) >= 4) {
    const auto transpose =
        size_of(source.dtype) == 4 ? transpose_tile<uint32_t> : transpose_tile<uint64_t>;
    if (source.row_stride == 1 && target.stride == 1) {
      return transpose(source.data, source.stride, target.data, target.row_stride, rows, count);
    }
    if (target.row_stride == 1 && source.stride == 1) {
      return transpose(source.data, source.row_stride, target.data, target.stride, count, rows);
    }
  }
  row_by_row(copy, source, target, rows, count);
}

void add_rows(const Rows& source, const Rows& target, int64_t rows, int64_t count) {
  const bool is_one = are_end_to_end(source, count) && are_end_to_end(target, count);
  row_by_row(row_add(source.dtype, target.dtype), source, target, is_one ? 1 : rows,
             is_one ? rows * count : count);
}

}  // namespace opwright::detail::sweeps
