// Which elements dropout keeps and how it scales them, for itself and for the ops that fuse it.
#pragma once

#include "ops/common/checks.h"
#include "opwright/kernel.h"
#include "opwright/piece.h"

namespace opwright::support {

// What the kept elements are multiplied by. Throws for a bad p or mode.
inline double dropout_factor(Scalar p, bool is_test, const std::string& mode,
                             const char* mode_argument = "mode") {
  expect_probability("p", p.to<double>());
  const double kept = 1 - p.to<double>();
  if (mode == "upscale_in_train") return is_test || kept == 0 ? 1 : 1 / kept;
  // Paddle's ops and its Python functions spell this mode differently.
  if (mode == "downgrade_in_infer" || mode == "downscale_in_infer") return is_test ? kept : 1;
  throw ValueError(mode_argument, " must be 'upscale_in_train' or 'downgrade_in_infer', but is '",
                   mode, "'");
}

// The integer in `seed_tensor`, else `seed` with `fix_seed`, else one from the process's generator.
uint64_t dropout_seed(const Tensor& seed_tensor, int seed, bool fix_seed);

// An endless mask that can be read from any position, by any thread. For a piece of a sharded
// tensor, it is that piece of the whole tensor's mask.
class DropoutMask {
 public:
  // Masks are best drawn and used this many elements at a time, to stay in the nearest cache.
  static constexpr int64_t kBlock = 4096;

  DropoutMask(uint64_t seed, double p);

  // Writes elements [first, first + count): 0 with probability p, else 1.
  void draw(int64_t first, int64_t count, uint8_t* kept) const;

 private:
  void draw_in_whole(int64_t first, int64_t count, uint8_t* kept) const;

  const PieceOfWhole* piece_ = PieceOfWhole::current();
  uint64_t seed_;
  // p in base 256: its first digit, and the fraction that is left.
  uint8_t digit_;
  double rest_;
};

// Selects, because a dropped infinity times zero would be NaN.
template <typename T>
[[gnu::always_inline]] inline T kept_or_zero(uint8_t kept, T value) {
  return kept ? value : 0;
}

}  // namespace opwright::support
