#include "opwright/piece.h"

#include <utility>

#include "opwright/errors.h"

namespace opwright {
namespace {

thread_local const PieceOfWhole* current_piece = nullptr;

}  // namespace

const PieceOfWhole* PieceOfWhole::current() { return current_piece; }

PieceOfWhole::PieceOfWhole(const Shape& whole, const Shape& starts, const Shape& sizes)
    : whole_(whole), starts_(starts), sizes_(sizes) {
  bool fits = starts.size() == whole.size() && sizes.size() == whole.size();
  for (size_t i = 0; fits && i < whole.size(); ++i) {
    fits = starts[i] >= 0 && sizes[i] >= 0 && whole[i] >= 0 && sizes[i] <= whole[i] - starts[i];
  }
  if (!fits) throw ValueError("a piece of shape ", sizes, " at ", starts, " is not in ", whole);
  numel_of(whole);
  // An empty piece has no element to ask about, and so may pass for any other.
  for (int64_t& size : sizes_) size += size == 0;
  for (size_t axis = whole.size(); numel_of(sizes) > 0 && axis-- > 0;) {
    run_ *= sizes[axis];
    if (sizes[axis] != whole[axis]) break;
  }
  outer_ = std::exchange(current_piece, this);
}

PieceOfWhole::~PieceOfWhole() { current_piece = outer_; }

int64_t PieceOfWhole::position(int64_t index) const {
  int64_t found = 0, stride = 1;
  for (size_t axis = whole_.size(); axis-- > 0;) {
    found += (starts_[axis] + index % sizes_[axis]) * stride;
    index /= sizes_[axis];
    stride *= whole_[axis];
  }
  return found;
}

}  // namespace opwright
