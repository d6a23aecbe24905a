// Where the piece of a sharded tensor that a kernel works on lies in the whole. A random kernel can
// then draw by an element's position in the whole, and give what one process would.
#pragma once

#include <cstdint>

#include "opwright/shape.h"

namespace opwright {

// Both the piece and the whole are counted in row-major order.
class PieceOfWhole {
 public:
  // What the op's sharding rule gave `run_within` for this thread's call, or else null. It lives
  // until the kernel returns, and any thread may read it.
  static const PieceOfWhole* current();

  // Where the piece's element `index` is in the whole.
  int64_t position(int64_t index) const;
  // How many elements of the piece, from that one on, are next to each other in the whole.
  int64_t run_from(int64_t index) const { return run_ - index % run_; }

  // It is the current one while it lives.
  PieceOfWhole(const Shape& whole, const Shape& starts, const Shape& sizes);
  PieceOfWhole(const PieceOfWhole&) = delete;
  ~PieceOfWhole();

 private:
  Shape whole_, starts_, sizes_;
  int64_t run_ = 1;
  const PieceOfWhole* outer_;
};

}  // namespace opwright
