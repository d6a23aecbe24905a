// Transposing a tile of same-typed elements in registers. Vectors of 16 bytes are on every CPU,
// and wider ones are no quicker, as more of their stores cross cache lines.
#pragma once

#include <cstdint>
#include <cstring>

namespace opwright::detail {

template <typename Item>
struct SquareBlock {
  typedef Item Line __attribute__((vector_size(16)));
  static constexpr int64_t kSide = sizeof(Line) / sizeof(Item);

  // Strides count bytes.
  [[gnu::always_inline]] static void transpose(const char* source, int64_t source_stride,
                                               char* target, int64_t target_stride) {
    const auto load = [=](int i) {
      Line line;
      std::memcpy(&line, source + i * source_stride, sizeof line);
      return line;
    };
    const auto store = [=](int i, Line line) {
      std::memcpy(target + i * target_stride, &line, sizeof line);
    };
    if constexpr (kSide == 2) {
      const Line a = load(0), b = load(1);
      store(0, low(a, b));
      store(1, high(a, b));
    } else {
      const Line a = load(0), b = load(1), c = load(2), d = load(3);
      store(0, low(low(a, c), low(b, d)));
      store(1, high(low(a, c), low(b, d)));
      store(2, low(high(a, c), high(b, d)));
      store(3, high(high(a, c), high(b, d)));
    }
  }

 private:
  // Each interleaves half of `a` with the same half of `b`.
  static Line low(Line a, Line b) { return interleaved<0>(a, b); }
  static Line high(Line a, Line b) { return interleaved<kSide / 2>(a, b); }

  template <int First>
  static Line interleaved(Line a, Line b) {
    if constexpr (kSide == 2) {
      return Line{a[First], b[First]};
    } else {
      return Line{a[First], b[First], a[First + 1], b[First + 1]};
    }
  }
};

// Sets target[row][column] to source[column][row], for items of 4 or 8 bytes. Strides count items.
template <typename Item>
void transpose_tile(const char* source, int64_t source_stride, char* target, int64_t target_stride,
                    int64_t rows, int64_t columns) {
  constexpr int64_t kSide = SquareBlock<Item>::kSide;
  constexpr int64_t kItem = sizeof(Item);
  source_stride *= kItem;
  target_stride *= kItem;
  const auto copy_rest = [=](int64_t row, int64_t column) {
    for (; column < columns; ++column) {
      std::memcpy(target + row * target_stride + column * kItem,
                  source + column * source_stride + row * kItem, kItem);
    }
  };
  int64_t row = 0;
  for (; row + kSide <= rows; row += kSide) {
    int64_t column = 0;
    for (; column + kSide <= columns; column += kSide) {
      SquareBlock<Item>::transpose(source + column * source_stride + row * kItem, source_stride,
                                   target + row * target_stride + column * kItem, target_stride);
    }
    for (int64_t i = 0; column < columns && i < kSide; ++i) copy_rest(row + i, column);
  }
  for (; row < rows; ++row) copy_rest(row, 0);
}

}  // namespace opwright::detail
