// Linear maps along one axis, in which each element written is a weighted sum of a few that are
// read. The adjoint is another such map, so a gradient gathers too, and never scatters.
#pragma once

#include <numeric>
#include <vector>

#include "opwright/kernel.h"

namespace opwright::support {

// Keys' cubic with a = -3/4, and its slope, for a distance in [0, 2].
template <typename T>
T cubic_weight(T d) {
  return d <= 1 ? (T(1.25) * d - T(2.25)) * d * d + 1 : T(-0.75) * (d - 1) * (d - 2) * (d - 2);
}
template <typename T>
T cubic_slope(T d) {
  return d <= 1 ? (T(3.75) * d - T(4.5)) * d : (T(-2.25) * d + 3) * (d - 2);
}

struct AxisMap {
  struct Tap {
    int64_t source;
    double weight;
  };

  int64_t targets() const { return starts.size() - 1; }

  int64_t most_taps() const {
    int64_t most = 0;
    for (int64_t i = 0; i < targets(); ++i) most = std::max(most, starts[i + 1] - starts[i]);
    return most;
  }

  AxisMap adjoint() const {
    AxisMap back{axis, targets(), std::vector<int64_t>(sources + 1), std::vector<Tap>(taps.size())};
    for (const Tap tap : taps) ++back.starts[tap.source + 1];
    std::partial_sum(back.starts.begin(), back.starts.end(), back.starts.begin());
    std::vector<int64_t> next = back.starts;
    for (int64_t i = 0; i < targets(); ++i) {
      for (int64_t k = starts[i]; k < starts[i + 1]; ++k) {
        back.taps[next[taps[k].source]++] = {i, taps[k].weight};
      }
    }
    return back;
  }

  int64_t axis;
  int64_t sources;
  std::vector<int64_t> starts;  // of each target's taps, and then their end
  std::vector<Tap> taps;
};

// For lines too short for vectors. Several blocks share each tap instead.
template <int kBlocks, typename T>
void resample_narrow(const AxisMap& map, int64_t inner, const T* x, T* out) {
  const int64_t from_step = map.sources * inner, to_step = map.targets() * inner;
  for (int64_t i = 0; i < map.targets(); ++i) {
    const AxisMap::Tap *first = map.taps.data() + map.starts[i],
                       *last = map.taps.data() + map.starts[i + 1];
    for (int64_t j = 0; j < inner; ++j) {
      T sums[kBlocks];
      // Only a negative zero leaves every term as it is.
      std::fill_n(sums, kBlocks, static_cast<T>(first < last ? -0.0 : 0.0));
      for (const AxisMap::Tap* tap = first; tap < last; ++tap) {
        const T weight = tap->weight, *from = x + tap->source * inner + j;
#pragma GCC unroll 8
        for (int b = 0; b < kBlocks; ++b) sums[b] += weight * from[b * from_step];
      }
#pragma GCC unroll 8
      for (int b = 0; b < kBlocks; ++b) out[b * to_step + i * inner + j] = sums[b];
    }
  }
}

// Writes some of the lines of [outer * targets, inner].
template <typename T>
void resample_wide(const AxisMap& map, int64_t inner, int64_t begin, int64_t end, const T* x,
                   T* out) {
  vectorized([=, &map] {
    int64_t block = begin / map.targets(), i = begin % map.targets();
    for (T* to = out + begin * inner; to < out + end * inner; to += inner) {
      const int64_t first = map.starts[i], last = map.starts[i + 1];
      if (first == last) std::fill_n(to, inner, 0);
      for (int64_t k = first; k < last; ++k) {
        const T weight = map.taps[k].weight;
        const T* from = x + (block * map.sources + map.taps[k].source) * inner;
        if (k == first) {
          OPWRIGHT_INDEPENDENT
          for (int64_t j = 0; j < inner; ++j) to[j] = weight * from[j];
        } else {
          OPWRIGHT_INDEPENDENT
          for (int64_t j = 0; j < inner; ++j) to[j] += weight * from[j];
        }
      }
      if (++i == map.targets()) i = 0, ++block;
    }
  });
}

// Both tensors are contiguous, and not empty.
template <typename T>
void resample(const AxisMap& map, const Tensor& x, Tensor* out) {
  constexpr int kBlocks = 8;
  const AxisSplit split = split_at_axis(x.shape(), map.axis);
  const int64_t inner = split.inner, from_step = map.sources * inner;
  const int64_t to_step = map.targets() * inner;
  const T* from = x.data<T>();
  T* to = out->data<T>();
  if (inner >= 8) {
    return parallel_for(
        split.outer * map.targets(), grain_for(inner),
        [&](int64_t begin, int64_t end) { resample_wide(map, inner, begin, end, from, to); });
  }
  parallel_for(split.outer, grain_for(from_step + to_step), [&](int64_t at, int64_t end) {
    for (; at + kBlocks <= end; at += kBlocks) {
      resample_narrow<kBlocks>(map, inner, from + at * from_step, to + at * to_step);
    }
    for (; at < end; ++at) resample_narrow<1>(map, inner, from + at * from_step, to + at * to_step);
  });
}

}  // namespace opwright::support
