#include "cpu/sweeps/sources.h"

#include <algorithm>

#include "core/strided.h"
#include "cpu/sweeps/limited_block.h"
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
  const auto limited = [&] { return LimitedBlock(source, cursor, row, column); };
  const bool has_limits = !source.limits.empty();
  const bool is_plain = !has_limits || limited().is_inside(rows, count);
  char* const first = is_plain ? source.start(cursor) + offset * source_item : nullptr;
  if (is_direct && is_matrix && (rows == 1 || row_stride >= count)) {
    return {first, (rows == 1 ? count : row_stride) * item, false};
  }

  if (has_limits && is_plain && !is_matrix && !repeats && count >= kLanes && view.dtype == dtype &&
      view.strides[column] == 1) {
    return {first, row_stride * item, false};
  }

  const bool is_one_row = !is_matrix && row_stride == 0 && is_plain;
  if (is_one_row) rows = 1;
  if (repeats) count = 1;
  const int64_t pitch = repeats ? repeats : whole_lanes(count);
  auto& label = *reinterpret_cast<BufferLabel*>(cursor.scratch + buffer);
  char* const values = reinterpret_cast<char*>(&label + 1);
  const Lanes lanes{values, is_one_row ? 0 : pitch * item, repeats > 0};
  if (source.kind != Source::kTile && !has_limits) {
    if (label.offset == offset && label.rows >= rows && label.count == count) return lanes;
    label = {offset, rows, count};
  }

  // The rows of a window overlap, so one longer row holds them all.
  const int slide = is_plain || is_matrix || count < kLanes ? 0 : limited().slide();
  if (slide != 0) {
    const int64_t lowest = slide > 0 ? 0 : rows - 1;
    limited().read(lowest, lowest + 1, count + rows - 1, {values, dtype, 0});
    return {values + lowest * item, slide * item, false};
  }

  const bool is_float = dtype == DType::float32;
  if (!is_plain) {
    limited().read(0, rows, count, {values, dtype, pitch});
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

Lanes Feed::read_flat(const Cursor& cursor, int64_t rows, int64_t count) const {
  const View& view = source.view;
  const int64_t row_bytes = count * size_of(dtype);
  auto& label = *new (cursor.scratch + buffer) BufferLabel{};
  char* const values = reinterpret_cast<char*>(&label + 1);
  if (!source.limits.empty()) {
    LimitedBlock(source, cursor, row, column).read(0, rows, count, {values, dtype, count});
    return {values, row_bytes, false};
  }
  char* const first =
      source.start(cursor) + source.offset_at(cursor) * int64_t(size_of(view.dtype));
  if (is_direct && view.strides[row] == count) return {first, row_bytes, false};
  copy_rows({first, view.dtype, view.strides[row], view.strides[column]}, {values, dtype, count, 1},
            rows, count);
  return {values, row_bytes, false};
}

}  // namespace opwright::detail::sweeps
