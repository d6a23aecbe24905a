#include "cpu/sweeps/limited_block.h"

#include <algorithm>
#include <cstring>

#include "core/strided.h"
#include "cpu/sweeps/rows.h"

namespace opwright::detail::sweeps {
namespace {

// Places are found for so many elements, or rows, at a time.
constexpr int64_t kBatch = 1024;

int64_t coefficient(const Limit& limit, int dim) {
  return has_dim(limit.plus, dim) - has_dim(limit.minus, dim);
}

}  // namespace

bool LimitedBlock::has_index_along(int dim) const {
  return std::any_of(source_.limits.begin(), source_.limits.end(),
                     [=](const Limit& each) { return each.index.strides[dim] != 0; });
}

bool LimitedBlock::has_limit_along(int dim) const {
  return has_index_along(dim) ||
         std::any_of(source_.limits.begin(), source_.limits.end(),
                     [=](const Limit& each) { return coefficient(each, dim) != 0; });
}

int64_t LimitedBlock::subscript_at(const Limit& limit, int64_t row, int64_t column) const {
  int64_t value =
      limit.offset + row * coefficient(limit, row_) + column * coefficient(limit, column_);
  for (DimSet dims = limit.plus | limit.minus; dims; dims &= dims - 1) {
    value += cursor_.at[__builtin_ctz(dims)] * coefficient(limit, __builtin_ctz(dims));
  }
  return value;
}

bool LimitedBlock::is_inside(int64_t rows, int64_t count) const {
  return std::all_of(source_.limits.begin(), source_.limits.end(), [&](const Limit& limit) {
    const int64_t first = subscript_at(limit, 0, 0);
    const int64_t down = (rows - 1) * coefficient(limit, row_);
    const int64_t across = (count - 1) * coefficient(limit, column_);
    return !limit.index.data &&
           first + std::min<int64_t>(down, 0) + std::min<int64_t>(across, 0) >= 0 &&
           first + std::max<int64_t>(down, 0) + std::max<int64_t>(across, 0) < limit.size;
  });
}

int LimitedBlock::slide() const {
  for (const int step : {1, -1}) {
    const auto slides = [&](const Limit& each) {
      return !each.index.data && coefficient(each, row_) == step * coefficient(each, column_);
    };
    if (source_.view.strides[row_] == step * source_.view.strides[column_] &&
        std::all_of(source_.limits.begin(), source_.limits.end(), slides)) {
      return step;
    }
  }
  return 0;
}

// For `count` elements along `dim`, from this one. They are copied only if they must be.
const int64_t* LimitedBlock::positions_of(const Limit& limit, int64_t row, int64_t column, int dim,
                                          int64_t count, int64_t* copy) const {
  const View& index = limit.index;
  if (!index.data) {
    const int64_t first = subscript_at(limit, row, column), slope = coefficient(limit, dim);
    for (int64_t i = 0; i < count; ++i) copy[i] = first + i * slope;
    return copy;
  }
  const int64_t first =
      cursor_.offset_in(index) + row * index.strides[row_] + column * index.strides[column_];
  const char* data = index.data + first * static_cast<int64_t>(size_of(index.dtype));
  if (index.dtype == DType::int64 && index.strides[dim] == 1) {
    return reinterpret_cast<const int64_t*>(data);
  }
  row_copy(index.dtype, DType::int64)(data, index.strides[dim], reinterpret_cast<char*>(copy), 1,
                                      count);
  return copy;
}

Places LimitedBlock::find(int64_t row, int64_t column, int dim, int64_t count,
                          int64_t* offsets) const {
  const PerDim& strides = source_.view.strides;
  const int64_t first = start_ + row * strides[row_] + column * strides[column_];
  if (const Limit& only = source_.limits[0]; source_.limits.size() == 1) {
    const int64_t* positions = positions_of(only, row, column, dim, count, offsets);
    return {positions, uint64_t(only.size), 0, only.index_stride, first, strides[dim]};
  }
  int64_t copy[kBatch];
  for (int64_t i = 0; i < count; ++i) offsets[i] = first + i * strides[dim];
  for (const Limit& limit : source_.limits) {
    const Places own{positions_of(limit, row, column, dim, count, copy), uint64_t(limit.size), 0,
                     limit.index_stride};
    for (int64_t i = 0; i < count; ++i) {
      const bool is_inside = offsets[i] != Places::kOutside && own.is_inside(i);
      offsets[i] = is_inside ? offsets[i] + own[i] : Places::kOutside;
    }
  }
  return Places::at_offsets(offsets);
}

// Whether each row is contiguous, and is all inside or all outside.
bool LimitedBlock::has_whole_rows() const {
  return source_.view.strides[column_] == 1 && !has_limit_along(column_);
}

void LimitedBlock::read(int64_t first, int64_t end, int64_t count, const Buffered& buffer) const {
  if (has_index_along(column_)) return read_elements(first, end, count, buffer);
  const int64_t at_once = source_.view.dtype == buffer.dtype ? kBatch : kBatch / count;
  if (!has_whole_rows() || !has_index_along(row_) || at_once == 0) {
    return read_shifted(first, end, count, buffer);
  }
  int64_t offsets[kBatch];
  for (int64_t rows; first < end; first += rows) {
    rows = std::min(at_once, end - first);
    gather_into(find(first, 0, row_, rows, offsets), {rows, count, buffer.pitch}, buffer.dtype,
                buffer.data + first * buffer.pitch * size_of(buffer.dtype));
  }
}

// It takes no more than a chunk of elements that must be converted.
void LimitedBlock::gather_into(Places places, Runs runs, DType dtype, char* target) const {
  const DType own = source_.view.dtype;
  if (own == dtype) return gather(source_.start(cursor_), size_of(own), places, runs, target);
  alignas(64) char gathered[kBatch * sizeof(double)];
  gather(source_.start(cursor_), size_of(own), places, {runs.count, runs.width, runs.width},
         gathered);
  copy_rows({gathered, own, runs.width, 1}, {target, dtype, runs.pitch, 1}, runs.count, runs.width);
}

void LimitedBlock::read_elements(int64_t first, int64_t end, int64_t count,
                                 const Buffered& buffer) const {
  int64_t offsets[kBatch];
  for (int64_t column = 0; column < count; column += kBatch) {
    const int64_t length = std::min(kBatch, count - column);
    for (int64_t row = first; row < end; ++row) {
      gather_into(find(row, column, column_, length, offsets), {length, 1, 1}, buffer.dtype,
                  buffer.data + (row * buffer.pitch + column) * size_of(buffer.dtype));
    }
  }
}

void LimitedBlock::read_shifted(int64_t first, int64_t end, int64_t count,
                                const Buffered& buffer) const {
  const View& view = source_.view;
  const RowCopy copy = row_copy(view.dtype, buffer.dtype);
  const int64_t item = size_of(buffer.dtype), source_item = size_of(view.dtype);
  const int64_t stride = view.strides[column_];
  for (int64_t row = first; row < end; ++row) {
    int64_t offset = start_ + row * view.strides[row_], from = 0, to = count;
    for (const Limit& limit : source_.limits) {
      int64_t copied;
      const int64_t value = *positions_of(limit, row, 0, row_, 1, &copied);
      if (const int64_t slope = coefficient(limit, column_)) {
        from = std::max(from, slope > 0 ? -value : value - limit.size + 1);
        to = std::min(to, slope > 0 ? limit.size - value : value + 1);
      } else if (value >= 0 && value < limit.size) {
        offset += value * limit.index_stride;
      } else {
        to = 0;
      }
    }
    if (from >= to) from = to = 0;
    char* const target = buffer.data + row * buffer.pitch * item;
    if (from > 0) std::memset(target, 0, from * item);
    if (to < count) std::memset(target + to * item, 0, (count - to) * item);
    if (from == to) continue;
    copy(source_.start(cursor_) + (offset + from * stride) * source_item, stride,
         target + from * item, 1, to - from);
  }
}

void LimitedBlock::scatter(Fold fold, int64_t rows, int64_t count, const Buffered& values) const {
  int64_t offsets[kBatch];
  const auto put = [&](int64_t row, int64_t column, int dim, Runs runs) {
    sweeps::scatter(fold, values.data + (row * values.pitch + column) * size_of(values.dtype),
                    values.dtype, find(row, column, dim, runs.count, offsets), runs,
                    source_.start(cursor_), source_.view.dtype);
  };
  if (has_whole_rows()) {
    for (int64_t row = 0; row < rows; row += kBatch) {
      put(row, 0, row_, {std::min(kBatch, rows - row), count, values.pitch});
    }
    return;
  }
  for (int64_t column = 0; column < count; column += kBatch) {
    for (int64_t row = 0; row < rows; ++row) {
      put(row, column, column_, {std::min(kBatch, count - column), 1, 1});
    }
  }
}

}  // namespace opwright::detail::sweeps
