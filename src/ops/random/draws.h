// How uniform and gaussian draw their numbers.
#pragma once

#include "ops/common/op.h"
#include "opwright/random.h"

namespace opwright::support {

// Numbers are drawn and used this many at a time, while they are in the nearest cache.
inline constexpr int64_t kBlock = 2048;

inline RandomStream stream_for(int seed) {
  return seed == 0 ? RandomStream::next() : RandomStream(seed);
}

}  // namespace opwright::support
