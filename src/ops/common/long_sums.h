// The error of a running float sum grows with its length, so a long one is kept in double.
#pragma once

#include <type_traits>
#include <utility>
#include <vector>

#include "opwright/kernel.h"

namespace opwright::support {

// The most terms that add up one after another in a float.
inline constexpr int64_t kLongestRun = 128;

template <typename T>
constexpr bool is_long_sum(int64_t terms) {
  return std::is_same_v<T, float> && terms > kLongestRun;
}

// For use inside vectorized().
template <typename T, typename Total>
[[gnu::always_inline]] inline void add_scaled(T factor, const T* from, int64_t count, Total* to) {
  if (count == 1) {
    *to += Total{factor} * *from;
    return;
  }
  OPWRIGHT_INDEPENDENT
  for (int64_t i = 0; i < count; ++i) to[i] += Total{factor} * from[i];
}

// Adds terms to the rows of a table [outer, size, inner], in any order. The rows that get many are
// summed apart, and reach the table on finish().
template <typename T>
class RowSums {
 public:
  // Each plane's terms go to some of these `count` rows, which lie in [0, shape.size).
  RowSums(T* table, AxisSplit shape, const int64_t* rows, int64_t count)
      : table_(table), shape_(shape) {
    if (is_long_sum<T>(count)) find_crowded_rows(rows, count);
  }

  // Small enough to copy into vectorized(). Threads must add to different elements.
  struct Adder {
    // Adds factor * from[i] to `count` elements of a row, starting at `column`.
    [[gnu::always_inline]] void operator()(int64_t plane, int64_t row, int64_t column, T factor,
                                           const T* from, int64_t count) const {
      if (slots && slots[row] != kNoSlot) {
        add_scaled(factor, from, count, totals + (slots[row] * outer + plane) * inner + column);
      } else {
        add_scaled(factor, from, count, table + (plane * size + row) * inner + column);
      }
    }

    T* table;
    double* totals;
    const uint32_t* slots;
    int64_t outer, size, inner;
  };

  Adder adder() {
    const uint32_t* slots = crowded_.empty() ? nullptr : slots_.data();
    return {table_, totals_.data(), slots, shape_.outer, shape_.size, shape_.inner};
  }

  void finish() {
    const double* total = totals_.data();
    for (const int64_t row : crowded_) {
      for (int64_t plane = 0; plane < shape_.outer; ++plane) {
        T* to = table_ + (plane * shape_.size + row) * shape_.inner;
        for (int64_t i = 0; i < shape_.inner; ++i) to[i] += *total++;
      }
    }
  }

 private:
  static constexpr uint32_t kNoSlot = UINT32_MAX;

  void find_crowded_rows(const int64_t* rows, int64_t count) {
    static_assert(kLongestRun < UINT8_MAX);
    std::vector<uint8_t> buffer(shape_.size);
    uint8_t* counts = buffer.data();
    for (int64_t i = 0; i < count; ++i) {
      const int64_t row = rows[i];
      if (counts[row] <= kLongestRun && ++counts[row] > kLongestRun) crowded_.push_back(row);
    }
    if (crowded_.empty()) return;
    slots_.assign(shape_.size, kNoSlot);
    for (size_t slot = 0; slot < crowded_.size(); ++slot) slots_[crowded_[slot]] = slot;
    totals_.resize(crowded_.size() * shape_.outer * shape_.inner);
  }

  T* table_;
  AxisSplit shape_;
  std::vector<int64_t> crowded_;
  std::vector<uint32_t> slots_;  // where each row is in crowded_
  std::vector<double> totals_;   // [crowded, outer, inner]
};

// A matrix that matrix products are added to, one after another. After each run of them its
// contents move to a total in double, which comes back on finish().
template <typename T>
class RunningSum {
 public:
  RunningSum(T* data, int64_t rows, int64_t width, int64_t stride)
      : data_(data), rows_(rows), width_(width), stride_(stride) {}
  RunningSum(T* data, int64_t count) : RunningSum(data, 1, count, count) {}

  void count_term() {
    if (!is_long_sum<T>(++terms_)) return;
    terms_ = 0;
    totals_.resize(rows_ * width_);
    for_each([](T& sum, double& total) { total += std::exchange(sum, 0); });
  }

  void finish() {
    if (!totals_.empty()) for_each([](T& sum, double total) { sum += total; });
  }

 private:
  template <typename Body>
  void for_each(const Body& body) {
    for (int64_t row = 0; row < rows_; ++row) {
      for (int64_t i = 0; i < width_; ++i)
        body(data_[row * stride_ + i], totals_[row * width_ + i]);
    }
  }

  T* data_;
  int64_t rows_, width_, stride_;
  int64_t terms_ = 0;
  std::vector<double> totals_;
};

}  // namespace opwright::support
