// Draws for methods that reject some, and so cannot know how many each element takes.
#pragma once

#include "ops/common/draws.h"
#include "ops/common/op.h"

namespace opwright::support {

// Reads a stream in order, from some position on.
class Sampler {
 public:
  Sampler(RandomStream stream, int64_t position) : stream_(stream), position_(position) {}

  uint64_t bits() {
    if (position_ % kWords == 0) stream_.bits(position_, kWords, words_);
    const uint32_t* pair = words_ + position_ % kWords;
    position_ += 2;
    return uint64_t{pair[0]} << 32 | pair[1];
  }

  // In [0, count). Lemire's method: a product is drawn again if its value is over-represented.
  uint64_t below(uint64_t count) {
    __uint128_t product;
    do product = __uint128_t{bits()} * count;
    while (uint64_t(product) < count && uint64_t(product) < -count % count);
    return product >> 64;
  }

  // Never 0 or 1, so its logarithm is finite and negative.
  double uniform() { return (static_cast<int64_t>(bits() >> 12) + 0.5) * 0x1p-52; }

  double normal() {
    const double radius = std::sqrt(-2 * std::log(uniform()));
    return radius * std::cos(2 * M_PI * uniform());
  }

  static constexpr int64_t kWords = 128;

 private:
  RandomStream stream_;
  int64_t position_;
  uint32_t words_[kWords];
};

// Calls body(sampler, i) for each item, which takes about `draws` draws. Each group of items has
// a stretch of the stream to itself, so the threads do not matter.
template <typename Body>
void for_each_sample(RandomStream stream, int64_t count, int64_t draws, const Body& body) {
  const int64_t size = std::max<int64_t>(kBlock / std::max<int64_t>(draws, 1), 1);
  const int64_t groups = (count + size - 1) / size;
  parallel_for(groups, grain_for(8 * kBlock), [&](int64_t begin, int64_t end) {
    for (int64_t group = begin; group < end; ++group) {
      Sampler sampler(stream, INT64_MAX / Sampler::kWords / groups * group * Sampler::kWords);
      for (int64_t i = group * size; i < std::min((group + 1) * size, count); ++i) body(sampler, i);
    }
  });
}

// Sets each element of `out` to draw(sampler, i).
template <typename T, typename Draw>
void sample_elements(Tensor* out, const Draw& draw, int seed = 0) {
  T* values = out->data<T>();
  for_each_sample(stream_for(seed), out->numel(), 1, [&](Sampler& sampler, int64_t i) {
    values[i] = static_cast<T>(draw(sampler, i));
  });
}

inline double checked_weight(const char* argument, double value, bool may_be_zero = true) {
  if (value < HUGE_VAL && (value > 0 || (value == 0 && may_be_zero))) return value;
  throw ValueError(argument, " must be finite and ", may_be_zero ? "not negative" : "positive",
                   ", but holds ", value);
}

}  // namespace opwright::support
