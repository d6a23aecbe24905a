// How uniform and gaussian draw their numbers.
#pragma once

#include "ops/common/op.h"
#include "opwright/random.h"

namespace opwright::support {

// Numbers are drawn and used this many at a time, while they are in the nearest cache.
inline constexpr int64_t kBlock = 2048;

template <typename Body>
void for_each_block(int64_t count, const Body& body) {
  parallel_for((count + kBlock - 1) / kBlock, grain_for(2 * kBlock),
               [&](int64_t begin, int64_t end) {
                 for (int64_t first = begin * kBlock; first < end * kBlock; first += kBlock) {
                   body(first, std::min(kBlock, count - first));
                 }
               });
}

inline RandomStream stream_for(int seed) {
  return seed == 0 ? RandomStream::next() : RandomStream(seed);
}

}  // namespace opwright::support
