#include "cpu/sweeps/sources.h"

#include <algorithm>
#include <cstring>

#include "core/strided.h"
#include "cpu/sweeps/rows.h"

namespace opwright::detail::sweeps {
namespace {

// Each value becomes a strip of itself. Going backwards, that overwrites none before its turn.
template <typename T>
void spread(char* buffer, int64_t rows) {
  T* values = reinterpret_cast<T*>(buffer);
  for (int64_t row = rows - 1; row >= 0; --row) {
    const T value = values[row];
    std::fill_n(values + row * kNarrowLanes, kNarrowLanes, value);
  }
}

// Lanes past the end get a real value, so that they raise no alarm of their own.
template <typename T>
void pad(char* buffer, int64_t rows, int64_t count) {
  T* lanes = reinterpret_cast<T*>(buffer);
  for (int64_t row = 0; row < rows; ++row, lanes += kLanes) {
    std::fill(lanes + count, lanes + kLanes, lanes[0]);
  }
}

int64_t coefficient(const Limit& limit, int dim) {
  return has_dim(limit.plus, dim) - has_dim(limit.minus, dim);
}

// One row of a read that may fall outside its tensor.
class LimitedRow {
 public:
  LimitedRow(const Feed& feed, const Cursor& cursor) : feed_(feed), cursor_(cursor) {}

  void read(int64_t row, int64_t count, char* target) const {
    const std::vector<Limit>& limits = feed_.source.limits;
    const bool is_scattered = std::any_of(limits.begin(), limits.end(), [&](const Limit& each) {
      return each.index.strides[feed_.column] != 0;
    });
    std::memset(target, 0, count * size_of(feed_.dtype));
    const int64_t run = is_scattered ? 1 : count;
    for (int64_t first = 0; first < count; first += run)
      copy_inside(row, first, first + run, target);
  }

 private:
  void copy_inside(int64_t row, int64_t begin, int64_t end, char* target) const {
    const View& view = feed_.source.view;
    int64_t offset = start_ + row * view.strides[feed_.row];
    for (const Limit& limit : feed_.source.limits) {
      if (limit.index.data) {
        const int64_t index = index_at(limit.index, row, begin);
        if (index < 0 || index >= limit.size) return;
        offset += index * limit.index_stride;
        continue;
      }
      // In column i, the subscript is value + slope * i.
      int64_t value = limit.offset + row * coefficient(limit, feed_.row);
      for (int dim = 0; dim < cursor_.rank; ++dim)
        value += cursor_.at[dim] * coefficient(limit, dim);
      const int64_t slope = coefficient(limit, feed_.column);
      if (slope == 0 && (value < 0 || value >= limit.size)) return;
      if (slope == 0) continue;
      begin = std::max(begin, slope > 0 ? -value : value - limit.size + 1);
      end = std::min(end, slope > 0 ? limit.size - value : value + 1);
    }
    if (begin >= end) return;
    const int64_t stride = view.strides[feed_.column];
    copy_(feed_.source.start(cursor_) + (offset + begin * stride) * size_of(view.dtype), stride,
          target + begin * size_of(feed_.dtype), 1, end - begin);
  }

  int64_t index_at(const View& index, int64_t row, int64_t column) const {
    const int64_t offset = cursor_.offset_in(index) + row * index.strides[feed_.row] +
                           column * index.strides[feed_.column];
    int64_t value;
    row_copy(index.dtype, DType::int64)(index.data + offset * size_of(index.dtype), 0,
                                        reinterpret_cast<char*>(&value), 1, 1);
    return value;
  }

  const Feed& feed_;
  const Cursor& cursor_;
  const int64_t start_ = feed_.source.offset_at(cursor_);
  const RowCopy copy_ = row_copy(feed_.source.view.dtype, feed_.dtype);
};

}  // namespace

void Feed::aim(int its_row, int its_column, Motion motion) {
  row = its_row;
  column = its_column;
  const int64_t stride = source.view.strides[column];
  const bool is_plain = source.limits.empty();
  repeats = motion == Motion::stays                               ? 1
            : motion == Motion::either && is_plain && stride == 0 ? kNarrowLanes
                                                                  : 0;
  is_direct = source.kind != Source::kPosition && is_plain && source.view.dtype == dtype &&
              (repeats ? repeats == 1 : stride == 1);
}

int64_t Feed::buffer_bytes(int64_t rows, int64_t count) const {
  const bool is_short = !is_matrix && (is_direct || repeats);
  return sizeof(BufferLabel) + rows * (is_short ? kLanes : whole_lanes(count)) * size_of(dtype);
}

bool Feed::is_like(const Feed& other) const {
  const Source &a = source, &b = other.source;
  return a.view.data == b.view.data && a.kind == b.kind && a.kind != Source::kTile &&
         dtype == other.dtype && row == other.row && column == other.column &&
         repeats == other.repeats && a.view.dtype == b.view.dtype && a.offset == b.offset &&
         a.limits.empty() && b.limits.empty() && a.view.strides == b.view.strides;
}

Lanes Feed::bring(const Cursor& cursor, int64_t rows, int64_t count) const {
  const View& view = source.view;
  const int64_t item = size_of(dtype), source_item = size_of(view.dtype);
  const int64_t offset = source.offset_at(cursor), row_stride = view.strides[row];
  if (source.kind == Source::kPosition) return {nullptr, row_stride, !view.strides[column], offset};
  const bool is_plain = source.limits.empty();
  char* const first = is_plain ? source.start(cursor) + offset * source_item : nullptr;
  if (is_direct && is_matrix && (rows == 1 || row_stride >= count)) {
    return {first, (rows == 1 ? count : row_stride) * item, false};
  }

  const bool is_one_row = !is_matrix && row_stride == 0 && is_plain;
  if (is_one_row) rows = 1;
  if (repeats) count = 1;
  const int64_t pitch = repeats ? repeats : whole_lanes(count);
  auto& label = *reinterpret_cast<BufferLabel*>(cursor.scratch + buffer);
  char* const values = reinterpret_cast<char*>(&label + 1);
  const Lanes lanes{values, is_one_row ? 0 : pitch * item, repeats > 0};
  if (source.kind != Source::kTile && is_plain) {
    if (label.offset == offset && label.rows >= rows && label.count == count) return lanes;
    label = {offset, rows, count};
  }

  const bool is_float = dtype == DType::float32;
  if (!is_plain) {
    const LimitedRow limited(*this, cursor);
    for (int64_t r = 0; r < rows; ++r) limited.read(r, count, values + r * pitch * item);
  } else if (repeats) {
    row_copy(view.dtype, dtype)(first, row_stride, values, 1, rows);
    if (repeats > 1) (is_float ? spread<float> : spread<double>)(values, rows);
  } else {
    copy_rows({first, view.dtype, row_stride, view.strides[column]}, {values, dtype, pitch, 1},
              rows, count);
  }
  if (count < kLanes && !repeats) (is_float ? pad<float> : pad<double>)(values, rows, count);
  return lanes;
}

}  // namespace opwright::detail::sweeps
