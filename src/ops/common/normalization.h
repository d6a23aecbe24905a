// The normalisations' attributes and statistics, for their infer_meta functions, kernels and rules.
#pragma once

#include <cmath>
#include <type_traits>

#include "ops/common/lanes.h"
#include "opwright/errors.h"

namespace opwright::support {

// Throws ValueError for an unknown format, or a shape with no room for a batch and channels.
inline int64_t channel_axis(const Shape& shape, const std::string& data_format) {
  if (shape.size() < 2) throw ValueError("x needs at least two axes, but has shape ", shape);
  for (const char* format : {"NC", "NCL", "NCHW", "NCDHW"}) {
    if (data_format == format) return 1;
  }
  for (const char* format : {"NLC", "NHWC", "NDHWC"}) {
    if (data_format == format) return static_cast<int64_t>(shape.size()) - 1;
  }
  throw ValueError("data_format must be NC, NCL, NCHW, NCDHW, NLC, NHWC or NDHWC, but is '",
                   data_format, "'");
}

inline bool uses_running_statistics(bool is_test, bool use_global_stats,
                                    bool trainable_statistics) {
  return use_global_stats || (is_test && !trainable_statistics);
}

// Statistics in T serve within these limits. A mean that is more deviations away from zero is too
// coarse to subtract, and beyond the others the squares overflow or underflow.
template <typename T>
struct NormLimits {
  static constexpr bool kIsFloat = std::is_same_v<T, float>;
  static constexpr T kFarthestMean = kIsFloat ? 32 : 4096;
  static constexpr T kLeastInverse = kIsFloat ? 0x1p-60 : 0x1p-500;
  static constexpr T kGreatestInverse = kIsFloat ? 0x1p50 : 0x1p480;

  [[gnu::always_inline]] static bool hold(T mean, T inverse_deviation) {
    return std::abs(mean) * inverse_deviation <= kFarthestMean &&
           inverse_deviation >= kLeastInverse && inverse_deviation <= kGreatestInverse;
  }
};

inline void expect_epsilon(double epsilon) {
  if (!(epsilon >= 0)) throw ValueError("epsilon must be at least 0, but is ", epsilon);
}

// The mean and the biased variance of `count` numbers, from the sums of their distances from
// `center` and of the squares. It is accurate if `center` is near the mean.
inline Paired<double> moments_about(double center, Paired<double> sums, int64_t count) {
  const double share = 1.0 / std::max<int64_t>(count, 1);
  const double offset = sums.first * share;
  const double variance = sums.second * share - offset * offset;
  return {center + offset, variance < 0 ? 0 : variance};
}

}  // namespace opwright::support
