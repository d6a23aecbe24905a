// Random streams are Philox4x32-10 (Salmon et al., 2011): a keyed function from a counter to four
// words.
#include "opwright/random.h"

#include <pthread.h>

#include <algorithm>
#include <atomic>
#include <random>
#include <utility>

#include "core/draw_scope.h"
#include "opwright/errors.h"
#include "opwright/math.h"
#include "opwright/vectorized.h"

namespace opwright {
namespace {

// Sequences are made in whole chunks, so an element goes through the same instructions whichever
// range asks for it.
constexpr int kCounters = 32;
constexpr int kWords = 4 * kCounters;

uint64_t key_from_entropy() {
  std::random_device entropy;
  return uint64_t{entropy()} << 32 | entropy();
}

// Each stream takes the next key, so the generator's whole state is one atomic word.
std::atomic<uint64_t> process_key = key_from_entropy();
std::atomic<bool> is_seeded = false;

// A child would draw what its parent and its siblings do. After a seed, that is what was asked for.
[[maybe_unused]] const int fork_handler = pthread_atfork(nullptr, nullptr, [] {
  if (!is_seeded) process_key = key_from_entropy();
});

thread_local detail::DrawScope* draw_scope = nullptr;
thread_local detail::KeyLog* key_log = nullptr;

// Word j of the chunk's counter i goes to words[j * kCounters + i].
[[gnu::always_inline]] inline void philox(uint64_t key, uint64_t chunk, uint32_t* words) {
  uint32_t *a = words, *b = a + kCounters, *c = b + kCounters, *d = c + kCounters;
  const uint64_t first = chunk * kCounters;
  for (int i = 0; i < kCounters; ++i) {
    a[i] = static_cast<uint32_t>(first) + i;
    b[i] = first >> 32;
    c[i] = d[i] = 0;
  }
  uint32_t key_low = static_cast<uint32_t>(key), key_high = key >> 32;
  // The rounds are the outer loop, so that the counters' multiplications overlap.
  for (int round = 0; round < 10; ++round) {
#pragma omp simd
    for (int i = 0; i < kCounters; ++i) {
      constexpr uint32_t kFirst = 0xD2511F53u, kSecond = 0xCD9E8D57u;
      const uint32_t old_a = a[i], old_c = c[i];
      a[i] = static_cast<uint32_t>(uint64_t{old_c} * kSecond >> 32) ^ b[i] ^ key_low;
      b[i] = old_c * kSecond;
      c[i] = static_cast<uint32_t>(uint64_t{old_a} * kFirst >> 32) ^ d[i] ^ key_high;
      d[i] = old_a * kFirst;
    }
    key_low += 0x9E3779B9u;
    key_high += 0xBB67AE85u;
  }
}

template <typename T>
constexpr int kPerChunk = kWords * sizeof(uint32_t) / sizeof(T);

// Element i of a chunk, as a multiple of the type's precision in [0, 1).
template <typename T>
[[gnu::always_inline]] inline T fraction(const uint32_t* words, int i) {
  if constexpr (sizeof(T) == 4) {
    return static_cast<int32_t>(words[i] >> 8) * 0x1p-24f;
  } else {
    return static_cast<int32_t>(words[i] >> 5) * 0x1p-27 +
           static_cast<int32_t>(words[kPerChunk<T> + i] >> 6) * 0x1p-53;
  }
}

// convert(words, values) turns one chunk's words into its elements.
template <typename T, typename Convert>
void read_sequence(uint64_t key, int64_t first, int64_t count, T* out, Convert convert) {
  vectorized([=] {
    for (int64_t done = 0; done < count;) {
      const auto position = static_cast<uint64_t>(first + done);
      const int64_t skipped = position % kPerChunk<T>;
      const int64_t taken = std::min(kPerChunk<T> - skipped, count - done);
      uint32_t words[kWords];
      T values[kPerChunk<T>];
      philox(key, position / kPerChunk<T>, words);
      convert(words, values);
      std::copy_n(values + skipped, taken, out + done);
      done += taken;
    }
  });
}

}  // namespace

// Hashed, or the second stream after seed(1) would be the first after seed(2).
uint64_t detail::key_for_seed(uint64_t seed) {
  uint32_t words[kWords];
  philox(seed, ~uint64_t{0}, words);
  return uint64_t{words[0]} << 32 | words[kCounters];
}

uint64_t detail::take_process_key() { return KeyLog::take(key_log); }

uint64_t detail::process_key_state() { return process_key; }

void detail::set_process_key_state(uint64_t key) {
  if (KeyLog::is_repeating(key_log)) return;
  is_seeded = true;
  process_key = key;
}

void seed(uint64_t value) { detail::set_process_key_state(detail::key_for_seed(value)); }

detail::KeyLog::KeyLog(std::vector<uint64_t>& keys, bool repeats)
    : keys_(keys), repeats_(repeats), before_(std::exchange(key_log, this)) {}

detail::KeyLog::~KeyLog() { key_log = before_; }

uint64_t detail::KeyLog::take(KeyLog* log) {
  if (!log) return process_key++;
  if (!log->repeats_) return log->keys_.emplace_back(take(log->before_));
  if (log->taken_ < log->keys_.size()) return log->keys_[log->taken_++];
  throw RuntimeError("checkpoint: the function draws more random numbers when it is run again");
}

bool detail::KeyLog::is_repeating(const KeyLog* log) {
  return log && (log->repeats_ || is_repeating(log->before_));
}

detail::DrawScope::DrawScope() : before_(std::exchange(draw_scope, this)) {}

detail::DrawScope::~DrawScope() { draw_scope = before_; }

uint64_t detail::NoDrawsScope::next_key() { throw RuntimeError(message_); }

RandomStream RandomStream::next() {
  return RandomStream(draw_scope ? draw_scope->next_key() : detail::take_process_key());
}

void RandomStream::bits(int64_t first, int64_t count, uint32_t* out) const {
  read_sequence(key_, first, count, out, [](const uint32_t* words, uint32_t* values) {
    std::copy_n(words, kWords, values);
  });
}

template <typename T>
void RandomStream::uniform(int64_t first, int64_t count, T* out) const {
  read_sequence(key_, first, count, out, [](const uint32_t* words, T* values) {
    for (int i = 0; i < kPerChunk<T>; ++i) values[i] = fraction<T>(words, i);
  });
}

// Box and Muller's transform: two fractions give two independent normal numbers.
template <typename T>
void RandomStream::normal(int64_t first, int64_t count, T* out) const {
  read_sequence(key_, first, count, out, [](const uint32_t* words, T* values) {
    constexpr int kPairs = kPerChunk<T> / 2;
    for (int i = 0; i < kPairs; ++i) {
      detail::FastTrig trig;
      const T radius = math::sqrt(-2 * math::log(1 - fraction<T>(words, i)));
      const T angle = T(6.283185307179586) * fraction<T>(words, kPairs + i);
      values[i] = radius * trig.cos(angle);
      values[kPairs + i] = radius * trig.sin(angle);
    }
  });
}

template void RandomStream::uniform(int64_t, int64_t, float*) const;
template void RandomStream::uniform(int64_t, int64_t, double*) const;
template void RandomStream::normal(int64_t, int64_t, float*) const;
template void RandomStream::normal(int64_t, int64_t, double*) const;

}  // namespace opwright
