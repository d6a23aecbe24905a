#include "cpu/sweeps/limits.h"

#include <algorithm>
#include <cstring>

#include "core/strided.h"
#include "opwright/context.h"

namespace opwright::detail::sweeps {
namespace {

// Places are found for so many elements, or rows, at a time.
constexpr int64_t kChunk = 256;
// The offset of a place outside the tensor.
constexpr int64_t kOutside = INT64_MIN;
// An index gives the CPU no way to guess which rows come next.
constexpr int64_t kRowsAhead = 6;
constexpr int64_t kMostBytesAhead = 512;

int64_t coefficient(const Limit& limit, int dim) {
  return has_dim(limit.plus, dim) - has_dim(limit.minus, dim);
}

[[gnu::always_inline]] inline void ask_for(const char* data, int64_t offset, int64_t item,
                                           int64_t count) {
  if (offset == kOutside) return;
  for (int64_t at = 0; at < std::min(count * item, kMostBytesAhead); at += 64) {
    __builtin_prefetch(data + offset * item + at);
  }
}

template <typename Item>
void gather(const char* source, const int64_t* offsets, int64_t shift, char* target,
            int64_t count) {
  for (int64_t i = 0; i < count; ++i) {
    Item item = 0;
    if (offsets[i] != kOutside)
      std::memcpy(&item, source + (offsets[i] + shift) * int{sizeof item}, sizeof item);
    std::memcpy(target + i * sizeof item, &item, sizeof item);
  }
}

// As `combine`, in the instructions that are quickest outside a vector.
template <Fold kFold, typename T>
[[gnu::always_inline]] inline T combine_one(T a, T b) {
  if constexpr (kFold == Fold::sum) return a + b;
  if (__builtin_expect(b != b, false)) return b;
  return (kFold == Fold::max ? b > a : b < a) ? b : a;
}

auto gather_of(int64_t item) {
  return item == 8   ? gather<uint64_t>
         : item == 4 ? gather<uint32_t>
         : item == 2 ? gather<uint16_t>
                     : gather<uint8_t>;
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

// For `count` elements along `dim`, from this one.
void LimitedBlock::add_index(const Limit& limit, int64_t row, int64_t column, int dim,
                             int64_t count, int64_t* offsets) const {
  const View& index = limit.index;
  const int64_t first =
      cursor_.offset_in(index) + row * index.strides[row_] + column * index.strides[column_];
  const char* data = index.data + first * static_cast<int64_t>(size_of(index.dtype));
  int64_t copied[kChunk];
  if (index.dtype != DType::int64 || index.strides[dim] != 1) {
    row_copy(index.dtype, DType::int64)(data, index.strides[dim], reinterpret_cast<char*>(copied),
                                        1, count);
    data = reinterpret_cast<const char*>(copied);
  }
  vectorized([=, size = uint64_t(limit.size), stride = uint64_t(limit.index_stride)] {
    const auto* positions = reinterpret_cast<const uint64_t*>(data);
    OPWRIGHT_INDEPENDENT
    for (int64_t i = 0; i < count; ++i) {
      const int64_t moved = offsets[i] + positions[i] * stride;
      offsets[i] = (positions[i] < size) & (offsets[i] != kOutside) ? moved : kOutside;
    }
  });
}

void LimitedBlock::find_in_row(int64_t row, int64_t column, int64_t count, int64_t* offsets) const {
  const PerDim& strides = source_.view.strides;
  vectorized([=, first = start_ + row * strides[row_], stride = strides[column_]] {
    for (int64_t i = 0; i < count; ++i) offsets[i] = first + (column + i) * stride;
  });
  for (const Limit& limit : source_.limits) {
    if (limit.index.data) {
      add_index(limit, row, column, column_, count, offsets);
      continue;
    }
    const int64_t first = subscript_at(limit, row, column), slope = coefficient(limit, column_);
    for (int64_t i = 0; i < count; ++i) {
      if (first + i * slope < 0 || first + i * slope >= limit.size) offsets[i] = kOutside;
    }
  }
}

// Where each row starts, by the indices alone.
void LimitedBlock::find_rows(int64_t row, int64_t count, int64_t* offsets) const {
  for (int64_t i = 0; i < count; ++i) offsets[i] = start_ + (row + i) * source_.view.strides[row_];
  for (const Limit& limit : source_.limits) {
    if (limit.index.data) add_index(limit, row, 0, row_, count, offsets);
  }
}

void LimitedBlock::read(int64_t first, int64_t end, int64_t count, const Buffered& buffer) const {
  if (has_index_along(column_)) return read_elements(first, end, count, buffer);
  for (; first < end; first += kChunk)
    read_rows(first, std::min(first + kChunk, end), count, buffer);
}

void LimitedBlock::read_elements(int64_t first, int64_t end, int64_t count,
                                 const Buffered& buffer) const {
  const View& view = source_.view;
  const auto gather = gather_of(size_of(view.dtype));
  const RowCopy convert = view.dtype == buffer.dtype ? nullptr : row_copy(view.dtype, buffer.dtype);
  const bool are_rows_alike = !has_limit_along(row_);
  const int64_t item = size_of(buffer.dtype);
  int64_t offsets[kChunk];
  alignas(64) char gathered[kChunk * sizeof(double)];
  for (int64_t column = 0; column < count; column += kChunk) {
    const int64_t length = std::min(kChunk, count - column);
    for (int64_t row = first; row < end; ++row) {
      if (row == first || !are_rows_alike) find_in_row(row, column, length, offsets);
      const int64_t shift = are_rows_alike ? (row - first) * view.strides[row_] : 0;
      char* const target = buffer.data + (row * buffer.pitch + column) * item;
      gather(source_.start(cursor_), offsets, shift, convert ? gathered : target, length);
      if (convert) convert(gathered, 1, target, 1, length);
    }
  }
}

void LimitedBlock::read_rows(int64_t first, int64_t end, int64_t count,
                             const Buffered& buffer) const {
  const View& view = source_.view;
  const RowCopy copy = row_copy(view.dtype, buffer.dtype);
  const int64_t item = size_of(buffer.dtype), source_item = size_of(view.dtype);
  const int64_t stride = view.strides[column_];
  const char* const data = source_.start(cursor_);
  const bool looks_ahead = stride == 1 && has_index_along(row_);
  int64_t offsets[kChunk];
  find_rows(first, end - first, offsets);
  for (int64_t row = first; row < end; ++row) {
    if (looks_ahead && row + kRowsAhead < end) {
      ask_for(data, offsets[row - first + kRowsAhead], source_item, count);
    }
    int64_t from = 0, to = offsets[row - first] == kOutside ? 0 : count;
    for (const Limit& limit : source_.limits) {
      if (limit.index.data) continue;
      const int64_t value = subscript_at(limit, row, 0), slope = coefficient(limit, column_);
      if (slope == 0 && (value < 0 || value >= limit.size)) to = 0;
      if (slope == 0) continue;
      from = std::max(from, slope > 0 ? -value : value - limit.size + 1);
      to = std::min(to, slope > 0 ? limit.size - value : value + 1);
    }
    if (from >= to) from = to = 0;
    char* const target = buffer.data + row * buffer.pitch * item;
    if (from > 0) std::memset(target, 0, from * item);
    if (to < count) std::memset(target + to * item, 0, (count - to) * item);
    if (from == to) continue;
    copy(data + (offsets[row - first] + from * stride) * source_item, stride, target + from * item,
         1, to - from);
  }
}

template <Fold kFold, typename T, typename Target>
void LimitedBlock::scatter_as(int64_t rows, int64_t count, const Buffered& buffer) const {
  Target* const target = reinterpret_cast<Target*>(source_.start(cursor_));
  const T* const values = reinterpret_cast<const T*>(buffer.data);
  const PerDim& strides = source_.view.strides;
  const int64_t pitch = buffer.pitch;
  int64_t chunk[kChunk];
  int64_t* const offsets = chunk;
  if (!has_index_along(column_) && strides[column_] == 1) {
    for (int64_t first = 0; first < rows; first += kChunk) {
      const int64_t length = std::min(kChunk, rows - first);
      find_rows(first, length, offsets);
      vectorized([=] {
        for (int64_t row = 0; row < length; ++row) {
          if (row + kRowsAhead < length) {
            ask_for(reinterpret_cast<char*>(target), offsets[row + kRowsAhead], sizeof *target,
                    count);
          }
          if (offsets[row] == kOutside) continue;
          const T* from = values + (first + row) * pitch;
          Target* to = target + offsets[row];
#pragma omp simd
          for (int64_t i = 0; i < count; ++i) to[i] = combine<kFold, Target>(to[i], from[i]);
        }
      });
    }
    return;
  }
  const bool are_rows_alike = !has_index_along(row_);
  for (int64_t column = 0; column < count; column += kChunk) {
    const int64_t length = std::min(kChunk, count - column);
    for (int64_t row = 0; row < rows; ++row) {
      if (row == 0 || !are_rows_alike) find_in_row(row, column, length, offsets);
      const int64_t shift = are_rows_alike ? row * strides[row_] : 0;
      const T* from = values + row * pitch + column;
      for (int64_t i = 0; i < length; ++i) {
        if (offsets[i] == kOutside) continue;
        Target& to = target[offsets[i] + shift];
        to = combine_one<kFold, Target>(to, from[i]);
      }
    }
  }
}

void LimitedBlock::scatter(Fold fold, int64_t rows, int64_t count, const Buffered& values) const {
  const auto as = [&](auto number) {
    using T = decltype(number);
    if (fold == Fold::max) return scatter_as<Fold::max, T, T>(rows, count, values);
    if (fold == Fold::min) return scatter_as<Fold::min, T, T>(rows, count, values);
    if (source_.view.dtype == values.dtype) return scatter_as<Fold::sum, T, T>(rows, count, values);
    scatter_as<Fold::sum, T, double>(rows, count, values);
  };
  values.dtype == DType::float32 ? as(float{}) : as(double{});
}

int64_t most_repeats(const Tensor& index, int64_t size) {
  const Tensor packed = Context().contiguous(index, DType::int64);
  Tensor counts = Context().zeros({size}, DType::int64);
  int64_t* const count = counts.data<int64_t>();
  int64_t most = 0;
  for (const int64_t position : Span<int64_t>(packed.data<int64_t>(), packed.numel())) {
    if (position >= 0 && position < size) most = std::max(most, ++count[position]);
  }
  return most;
}

}  // namespace opwright::detail::sweeps
