// Random numbers for kernels. A stream is a fixed sequence that can be read from any position, so
// threads can share one, and the result does not depend on how they split the work:
//
//   const RandomStream stream = RandomStream::next();
//   parallel_for(count, grain_for(1), [&](int64_t begin, int64_t end) {
//     stream.uniform(begin, end - begin, values + begin);
//   });
#pragma once

#include <cstdint>

namespace opwright {

// Restarts the process's generator, which otherwise starts from the system's entropy.
void seed(uint64_t value);

class RandomStream {
 public:
  // A new stream from the process's generator. Any thread may call it.
  static RandomStream next();
  // The stream that belongs to this seed. The process's generator is left alone.
  explicit RandomStream(uint64_t seed) : key_(seed) {}

  // Each writes elements [first, first + count) of its sequence to `out`. T is float or double.
  // The sequences of one stream are made of the same bits: independent ones need a stream each.
  void bits(int64_t first, int64_t count, uint32_t* out) const;
  template <typename T>
  void uniform(int64_t first, int64_t count, T* out) const;  // in [0, 1)
  template <typename T>
  void normal(int64_t first, int64_t count, T* out) const;  // mean 0, variance 1

 private:
  uint64_t key_;
};

}  // namespace opwright
