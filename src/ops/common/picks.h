// Indices of every kind, checked and brought to one form: rows of a contiguous tensor.
#pragma once

#include <algorithm>
#include <type_traits>

#include "ops/common/long_sums.h"
#include "opwright/kernel.h"

namespace opwright::support {

// The whole tensor is seen as [outer, size, inner], and the picked one as [outer, rows, inner].
struct Picks {
  AxisSplit whole;
  // int64, each in [0, whole.size).
  Tensor rows;
};

// For gather, gather_nd and take_along_axis, whose infer_meta has checked the shapes. Each throws
// IndexError for an index out of range.
Picks picks_along(const Context& ctx, const Shape& shape, const Tensor& index, int64_t axis);
Picks picks_at_coordinates(const Context& ctx, const Shape& shape, const Tensor& index);
Picks picks_by_element(const Context& ctx, const Shape& shape, const Tensor& indices, int64_t axis,
                       const char* argument = "indices");

template <typename T>
void read_picks(const Picks& picks, const Tensor& whole, Tensor* picked) {
  if (picked->numel() == 0) return;
  const int64_t size = picks.whole.size;
  const int64_t inner = picks.whole.inner;
  const int64_t count = picks.rows.numel();
  const int64_t* rows = picks.rows.data<int64_t>();
  // Another library's bools may be any byte.
  using Item = std::conditional_t<std::is_same_v<T, bool>, uint8_t, T>;
  const auto* source = reinterpret_cast<const Item*>(whole.data<T>());
  auto* target = reinterpret_cast<Item*>(picked->data<T>());
  parallel_for(picks.whole.outer * count, grain_for(inner), [=](int64_t begin, int64_t end) {
    for (int64_t plane = begin / count; plane * count < end; ++plane) {
      const Item* from = source + plane * size * inner;
      Item* to = target + plane * count * inner;
      const int64_t first = std::max<int64_t>(begin - plane * count, 0);
      const int64_t last = std::min(end - plane * count, count);
      if (inner == 1) {
        for (int64_t k = first; k < last; ++k) to[k] = from[rows[k]];
      } else {
        for (int64_t k = first; k < last; ++k) {
          std::copy_n(from + rows[k] * inner, inner, to + k * inner);
        }
      }
    }
  });
}

// Calls visit(plane, row, column, from, width) on stretches that cover `values`, in the order of
// the rows. Rows may repeat, so threads share out planes and bands of columns.
template <typename T, typename Visit>
void for_each_pick(const Picks& picks, const Tensor& values, Visit visit) {
  constexpr int64_t kBand = 256;
  const int64_t inner = picks.whole.inner;
  const int64_t count = picks.rows.numel();
  const int64_t* rows = picks.rows.data<int64_t>();
  const T* source = values.data<T>();
  const int64_t bands = (inner + kBand - 1) / kBand;
  const auto visit_bands = [=](int64_t begin, int64_t end) {
    for (int64_t band = begin; band < end; ++band) {
      const int64_t plane = band / bands;
      const int64_t column = band % bands * kBand;
      const int64_t width = std::min(kBand, inner - column);
      const T* first = source + plane * count * inner + column;
      for (int64_t k = 0; k < count; ++k) visit(plane, rows[k], column, first + k * inner, width);
    }
  };
  parallel_for(picks.whole.outer * bands, grain_for(count * std::min(inner, kBand)), visit_bands);
}

// Sets each picked element of `whole` to combine(it, its value), in the order of the rows.
template <typename T, typename Combine>
void write_picks(const Picks& picks, const Tensor& values, Combine combine, Tensor* whole) {
  if (values.numel() == 0) return;
  for_each_pick<T>(picks, values,
                   [=, shape = picks.whole, target = whole->data<T>()](
                       int64_t plane, int64_t row, int64_t column, const T* from, int64_t width) {
                     T* to = target + (plane * shape.size + row) * shape.inner + column;
                     if (width == 1) return void(*to = combine(*to, *from));
                     OPWRIGHT_INDEPENDENT
                     for (int64_t i = 0; i < width; ++i) to[i] = combine(to[i], from[i]);
                   });
}

// Adds each value to its element of `whole`. Integers wrap round, and bools add as `or`.
template <typename T>
void add_picks(const Picks& picks, const Tensor& values, Tensor* whole) {
  if constexpr (std::is_integral_v<T>) {
    write_picks<T>(
        picks, values, [](uint64_t a, uint64_t b) { return static_cast<T>(a + b); }, whole);
  } else if (values.numel() > 0) {
    RowSums<T> sums(whole->data<T>(), picks.whole, picks.rows.data<int64_t>(), picks.rows.numel());
    for_each_pick<T>(
        picks, values,
        [add = sums.adder()](int64_t plane, int64_t row, int64_t column, const T* from,
                             int64_t width) { add(plane, row, column, 1, from, width); });
    sums.finish();
  }
}

// The gradient of reading the picks.
template <typename T>
void add_picks_to_zeros(const Context& ctx, const Picks& picks, const Tensor& values,
                        Tensor* whole) {
  ctx.fill(0, whole);
  add_picks<T>(picks, values, whole);
}

}  // namespace opwright::support
