// Normalising a group of elements for which the usual loops, or its statistics once they are
// rounded to T, are too coarse. It is slow, and seldom needed.
#pragma once

#include <algorithm>
#include <cmath>
#include <type_traits>

#include "ops/common/normalization.h"

namespace opwright::support {

// The positions of a row or a channel: `runs` stretches of `length` elements, `stride` apart.
struct Group {
  template <typename Body>
  void for_each(const Body& body) const {
    for (int64_t start = first; start < first + runs * stride; start += stride) {
      for (int64_t i = start; i < start + length; ++i) body(i);
    }
  }

  int64_t first, length, runs, stride;
};

template <typename T>
class WideNorm {
 public:
  using Wide = std::conditional_t<std::is_same_v<T, float>, double, long double>;

  WideNorm(const T* x, Group group, double epsilon) : x_(x), group_(group) {
    center_ = average([&](int64_t i) { return x[i]; });
    offset_ = average([&](int64_t i) { return x[i] - center_; });
    variance = average([&](int64_t i) { return distance(i) * distance(i); });
    inverse_deviation = 1 / std::sqrt(variance + epsilon);
  }

  Wide mean() const { return center_ + offset_; }
  Wide normalized(int64_t i) const { return distance(i) * inverse_deviation; }

  // Writes the gradient of x, where g(i) is that of normalized(i).
  template <typename Incoming>
  void backward(const Incoming& g, T* dx) const {
    const Wide shift = average(g);
    const Wide slope = average([&](int64_t i) { return g(i) * normalized(i); });
    group_.for_each(
        [&](int64_t i) { dx[i] = (g(i) - shift - normalized(i) * slope) * inverse_deviation; });
  }

  template <typename Term>
  Wide sum(const Term& term) const {
    Wide total = 0;
    group_.for_each([&](int64_t i) { total += term(i); });
    return total;
  }

  Wide variance;
  Wide inverse_deviation;

 private:
  template <typename Term>
  Wide average(const Term& term) const {
    return sum(term) / std::max<int64_t>(group_.runs * group_.length, 1);
  }

  Wide distance(int64_t i) const { return x_[i] - center_ - offset_; }

  const T* x_;
  Group group_;
  // The mean has two parts, as even Wide may be too coarse for it.
  Wide center_, offset_;
};

}  // namespace opwright::support
