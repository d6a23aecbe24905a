// An element is dropped if a uniform number is below p. One random byte settles that 255 times in
// 256, so only the ties draw more digits. That makes a mask cheaper to draw again than to store.
#include "ops/common/dropout_mask.h"

#include <algorithm>
#include <cstring>

#include "opwright/random.h"

namespace opwright::support {
namespace {

// A number in [0, 1) for one position, by SplitMix64. A stream would compute a whole chunk for it.
double tie_breaker(uint64_t seed, uint64_t position) {
  const auto mix = [](uint64_t z) {
    z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9u;
    z = (z ^ z >> 27) * 0x94D049BB133111EBu;
    return z ^ z >> 31;
  };
  return static_cast<int64_t>(mix(mix(seed) + (position + 1) * 0x9E3779B97F4A7C15u) >> 11) *
         0x1p-53;
}

}  // namespace

uint64_t dropout_seed(const Tensor& seed_tensor, int seed, bool fix_seed) {
  if (seed_tensor) return seed_tensor.item().to<int64_t>();
  if (fix_seed) return seed;
  uint32_t words[2];
  RandomStream::next().bits(0, 2, words);
  return uint64_t{words[0]} << 32 | words[1];
}

DropoutMask::DropoutMask(uint64_t seed, double p)
    : seed_(seed), digit_(std::min(p * 256, 255.0)), rest_(p * 256 - digit_) {}

void DropoutMask::draw(int64_t first, int64_t count, uint8_t* kept) const {
  if (digit_ == 0 && rest_ == 0) return void(std::fill_n(kept, count, 1));
  if (!piece_) return draw_in_whole(first, count, kept);
  for (int64_t done = 0; done < count;) {
    const int64_t size = std::min(count - done, piece_->run_from(first + done));
    draw_in_whole(piece_->position(first + done), size, kept + done);
    done += size;
  }
}

void DropoutMask::draw_in_whole(int64_t first, int64_t count, uint8_t* kept) const {
  const uint8_t digit = digit_;
  while (count > 0) {
    const int64_t skipped = first % 4;
    const int64_t size = std::min(count, kBlock - first % kBlock);
    uint32_t words[kBlock / 4];
    RandomStream(seed_).bits(first / 4, (skipped + size + 3) / 4, words);
    const uint8_t* bytes = reinterpret_cast<const uint8_t*>(words) + skipped;
    vectorized([=] {
      OPWRIGHT_INDEPENDENT
      for (int64_t i = 0; i < size; ++i) kept[i] = bytes[i] >= digit;
    });
    for (int64_t i = 0; rest_ > 0 && i < size; ++i) {
      const void* tie = std::memchr(bytes + i, digit, size - i);
      if (!tie) break;
      i = static_cast<const uint8_t*>(tie) - bytes;
      kept[i] = tie_breaker(seed_, first + i) >= rest_;
    }
    first += size;
    kept += size;
    count -= size;
  }
}

}  // namespace opwright::support
