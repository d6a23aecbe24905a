#include "cpu/thin_gemm.h"

#include "cpu/widened_lanes.h"

namespace opwright::detail {
namespace {

constexpr int64_t kMostVectors = 8;
// Elements in a buffer on the stack.
constexpr int64_t kBufferSize = 4096;

template <typename T>
struct Strided {
  T* at(int64_t row, int64_t column) const { return data + row * down + column * along; }
  Strided transposed() const { return {data, along, down}; }

  T* data;
  int64_t down, along;
};

template <typename T>
Strided<const T> strided(Matrix<T> x) {
  const Strided<const T> stored{x.data, x.row_stride, 1};
  return x.transposed ? stored.transposed() : stored;
}

template <typename T>
void gather(Strided<const T> from, int64_t rows, int64_t columns, Widened<T>* to) {
  for (int64_t row = 0; row < rows; ++row) {
    widen(from.at(row, 0), columns, to + row * columns, from.along);
  }
}

// A product with no more rows than columns, which may be the transpose of the one that was asked.
template <typename T>
struct FewRows {
  using Sum = Widened<T>;

  static FewRows of(const Product<T>& p) {
    const Strided<Sum> c{p.c, p.c_row_stride, 1};
    if (p.m <= p.n) return {p.m, p.n, p.k, p.alpha, p.beta, strided(p.a), strided(p.b), c};
    const Strided<const T> left = strided(p.b).transposed(), right = strided(p.a).transposed();
    return {p.n, p.m, p.k, p.alpha, p.beta, left, right, c.transposed()};
  }

  bool has_dots() const { return b.down == 1 && k >= 4; }
  bool suits() const { return m <= kMostVectors && (has_dots() || (b.along == 1 && n >= 8)); }

  int64_t m, n, k;
  Sum alpha, beta;
  Strided<const T> a, b;
  Strided<Sum> c;
};

template <typename Sum>
[[gnu::always_inline]] inline void update(Sum term, Sum beta, Sum* to) {
  *to = beta == 0 ? term : term + beta * *to;
}

template <typename Sum, int kBytes>
[[gnu::always_inline]] inline Sum sum_of_lanes(const typename LanesOf<Sum, kBytes>::Vector& lanes) {
  if constexpr (kBytes == 2 * sizeof(Sum)) {
    return lanes[0] + lanes[1];
  } else {
    typename LanesOf<Sum, kBytes / 2>::Vector halves[2];
    std::memcpy(halves, &lanes, kBytes);
    halves[0] += halves[1];
    return sum_of_lanes<Sum, kBytes / 2>(halves[0]);
  }
}

// For a b with contiguous columns, each at least a vector long. `left` is a, widened.
template <typename T>
struct Dots {
  using Sum = Widened<T>;

  template <int kBytes>
  [[gnu::always_inline]] void run() const {
    // As many sums as the registers hold.
    constexpr int kRows = kBytes == 64 ? 4 : 2;
    for (int64_t column = 0; column < p.n; column += kColumns) {
      int64_t row = 0;
      for (; row + kRows <= p.m; row += kRows) tile<kBytes, kRows>(row, column);
      if (kRows > 2 && row + 2 <= p.m) tile<kBytes, 2>(row, column), row += 2;
      if (row < p.m) tile<kBytes, 1>(row, column);
    }
  }

  template <int kBytes, int kRows>
  [[gnu::always_inline]] void tile(int64_t row, int64_t column) const {
    using Vector = typename LanesOf<Sum, kBytes>::Vector;
    constexpr int64_t kLanes = LanesOf<Sum, kBytes>::kCount;
    const T* right[kColumns];
    // Columns past the end repeat the last, and are not stored.
    for (int j = 0; j < kColumns; ++j) right[j] = p.b.at(0, std::min(column + j, p.n - 1));
    Vector sums[kRows][kColumns] = {};
    const int64_t whole = p.k / kLanes * kLanes;
    for (int64_t i = 0; i < whole; i += kLanes) {
#pragma GCC unroll 4
      for (int j = 0; j < kColumns; ++j) {
        Vector values, factors;
        load_lanes(right[j] + i, values);
        // The CPU's own prefetching starts afresh in each column.
        __builtin_prefetch(right[j] + kColumns * p.b.along + i);
#pragma GCC unroll 4
        for (int r = 0; r < kRows; ++r) {
          load_lanes(left + (row + r) * p.k + i, factors);
          sums[r][j] += factors * values;
        }
      }
    }
    // The last vector ends with the column, and its lanes that have been counted are left out.
    Vector positions;
    for (int lane = 0; lane < kLanes; ++lane) positions[lane] = lane;
    const auto is_new = positions >= static_cast<Sum>(kLanes - (p.k - whole));
#pragma GCC unroll 4
    for (int j = 0; j < kColumns; ++j) {
      if (column + j >= p.n) break;
#pragma GCC unroll 4
      for (int r = 0; r < kRows; ++r) {
        Vector total = sums[r][j];
        if (whole < p.k) {
          Vector values, factors;
          load_lanes(right[j] + p.k - kLanes, values);
          load_lanes(left + (row + r + 1) * p.k - kLanes, factors);
          total += (Vector)(is_new & (decltype(is_new))(factors * values));
        }
        update(p.alpha * sum_of_lanes<Sum, kBytes>(total), p.beta, p.c.at(row + r, column + j));
      }
    }
  }

  static constexpr int kColumns = 4;
  FewRows<T> p;
  const Sum* left;
};

// For a b with contiguous rows, each at least two vectors long. `left` is a, widened.
template <typename T>
struct ScaledRows {
  using Sum = Widened<T>;

  template <int kBytes>
  [[gnu::always_inline]] void run() const {
    constexpr int64_t kWidth = 2 * LanesOf<Sum, kBytes>::kCount;
    const int64_t stride = parts_in(p.n, kWidth) * kWidth;
    std::fill_n(sums, p.m * stride, 0);
    for (int64_t first = 0; first < p.k; first += kDepth) {
      int64_t row = 0;
      for (; row + 4 <= p.m; row += 4) add<kBytes, 4>(row, first, stride);
      if (row + 2 <= p.m) add<kBytes, 2>(row, first, stride), row += 2;
      if (row < p.m) add<kBytes, 1>(row, first, stride);
    }
    const int64_t last = stride - kWidth;
    for (int64_t row = 0; row < p.m; ++row) {
      Sum* from = sums + row * stride;
      std::memmove(from + p.n - kWidth, from + last, kWidth * sizeof(Sum));
      for (int64_t i = 0; i < p.n; ++i) update(p.alpha * from[i], p.beta, p.c.at(row, i));
    }
  }

  // Adds a few rows of b, which the CPU can follow as streams.
  template <int kBytes, int kRows>
  [[gnu::always_inline]] void add(int64_t row, int64_t first, int64_t stride) const {
    using Vector = typename LanesOf<Sum, kBytes>::Vector;
    constexpr int64_t kLanes = LanesOf<Sum, kBytes>::kCount;
    const int64_t depth = std::min(kDepth, p.k - first);
    const Sum* factors = left + row * p.k + first;
    for (int64_t column = 0; column < stride; column += 2 * kLanes) {
      // The last tile ends with the row, and so overlaps the one before.
      const T* right = p.b.data + first * p.b.down + std::min(column, p.n - 2 * kLanes);
      Vector tile[kRows][2] = {};
      for (int64_t i = 0; i < depth; ++i, right += p.b.down) {
#pragma GCC unroll 2
        for (int v = 0; v < 2; ++v) {
          Vector values;
          load_lanes(right + v * kLanes, values);
#pragma GCC unroll 4
          for (int r = 0; r < kRows; ++r) tile[r][v] += factors[r * p.k + i] * values;
        }
      }
#pragma GCC unroll 4
      for (int r = 0; r < kRows; ++r) {
#pragma GCC unroll 2
        for (int v = 0; v < 2; ++v) {
          Sum* to = sums + (row + r) * stride + column + v * kLanes;
          Vector old;
          load_lanes(to, old);
          old += tile[r][v];
          store_lanes(old, to);
        }
      }
    }
  }

  static constexpr int64_t kDepth = 8;
  FewRows<T> p;
  const Sum* left;
  Sum* sums;
};

// For a short inner axis. `right` is b, widened.
template <typename T>
struct OuterProducts {
  using Sum = Widened<T>;

  template <int kBytes>
  [[gnu::always_inline]] void run() const {
    constexpr int64_t kLanes = LanesOf<Sum, kBytes>::kCount;
    for (int64_t row = 0; row < p.m; ++row) {
      Sum factors[kMostVectors];
      for (int64_t i = 0; i < p.k; ++i) factors[i] = convert_element<Sum>(*p.a.from(row, i).data);
      Sum* to = p.c + row * p.c_row_stride;
      int64_t at = 0;
      for (; at + 8 * kLanes <= p.n; at += 8 * kLanes) tile<kBytes, 8>(factors, at, to);
      for (; at + kLanes <= p.n; at += kLanes) tile<kBytes, 1>(factors, at, to);
      for (; at < p.n; ++at) tile<sizeof(Sum), 1>(factors, at, to);
    }
  }

  template <int kBytes, int kVectors>
  [[gnu::always_inline]] void tile(const Sum* factors, int64_t column, Sum* row) const {
    using Vector = typename LanesOf<Sum, kBytes>::Vector;
    constexpr int64_t kLanes = LanesOf<Sum, kBytes>::kCount;
    Vector sums[kVectors] = {}, values;
    for (int64_t i = 0; i < p.k; ++i) {
#pragma GCC unroll 8
      for (int v = 0; v < kVectors; ++v) {
        load_lanes(right + i * p.n + column + v * kLanes, values);
        sums[v] += factors[i] * values;
      }
    }
#pragma GCC unroll 8
    for (int v = 0; v < kVectors; ++v) {
      Vector result = p.alpha * sums[v];
      if (p.beta != 0) {
        load_lanes(row + column + v * kLanes, values);
        result += p.beta * values;
      }
      store_lanes(result, row + column + v * kLanes);
    }
  }

  Product<T> p;
  const Sum* right;
};

template <typename T>
bool has_outer_products(const Product<T>& p) {
  // With more terms, the instruction for pairs of bfloat16 is quicker.
  return p.k <= (std::is_same_v<T, bfloat16> ? 4 : kMostVectors) && p.n >= 64;
}

template <typename T>
void multiply_outer(const Product<T>& whole) {
  alignas(64) Widened<T> right[kBufferSize];
  for_each_part(whole.n, kBufferSize / whole.k, 64, [&](int64_t column, int64_t columns) {
    const Product<T> p = whole.part(0, column, whole.m, columns);
    gather(strided(p.b), p.k, p.n, right);
    run_with_lanes(OuterProducts<T>{p, right}, 64);
  });
}

// Calls multiply(part, left) on parts of the inner axis, where `left` is that part of a, widened.
template <typename T, typename Multiply>
void for_each_depth(const FewRows<T>& whole, int64_t most, const Multiply& multiply) {
  alignas(64) Widened<T> left[kBufferSize];
  for_each_part(whole.k, most, 16, [&](int64_t first, int64_t depth) {
    FewRows<T> p = whole;
    p.k = depth;
    p.a.data = p.a.at(0, first);
    p.b.data = p.b.at(first, 0);
    if (first > 0) p.beta = 1;
    if constexpr (!is_half<T>) {
      if (p.m == 1 && p.a.along == 1) return multiply(p, p.a.data);
    }
    gather(p.a, p.m, depth, left);
    multiply(p, left);
  });
}

}  // namespace

template <typename T>
bool is_thin(const Product<T>& product) {
  return has_outer_products(product) || FewRows<T>::of(product).suits();
}

template <typename T>
void thin_gemm(const Product<T>& product) {
  using Sum = Widened<T>;
  const FewRows<T> whole = FewRows<T>::of(product);
  if (has_outer_products(product) || !whole.suits()) return multiply_outer(product);
  if (whole.has_dots()) {
    return for_each_depth(whole, kBufferSize / whole.m, [](const FewRows<T>& p, const Sum* left) {
      run_with_lanes(Dots<T>{p, left}, p.k * sizeof(Sum));
    });
  }
  alignas(64) Sum sums[kBufferSize];
  for_each_depth(whole, kBufferSize / kMostVectors, [&](const FewRows<T>& deep, const Sum* left) {
    for_each_part(deep.n, kBufferSize / deep.m / 32 * 32, 32, [&](int64_t column, int64_t columns) {
      FewRows<T> p = deep;
      p.n = columns;
      p.b.data = p.b.at(0, column);
      p.c.data = p.c.at(0, column);
      run_with_lanes(ScaledRows<T>{p, left, sums}, columns * sizeof(Sum) / 2);
    });
  });
}

template bool is_thin(const Product<float16>&);
template bool is_thin(const Product<bfloat16>&);
template bool is_thin(const Product<float>&);
template bool is_thin(const Product<double>&);
template void thin_gemm(const Product<float16>&);
template void thin_gemm(const Product<bfloat16>&);
template void thin_gemm(const Product<float>&);
template void thin_gemm(const Product<double>&);

}  // namespace opwright::detail
