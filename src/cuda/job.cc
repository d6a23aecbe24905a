#include "cuda/job.h"

#include <algorithm>

namespace opwright::detail::cuda {

int64_t Job::points(DimSet dims, const PerDim& extents) const {
  Shape shape;
  for (int dim = 0; dim < rank; ++dim) {
    if (has_dim(dims, dim)) shape.push_back(extents[dim]);
  }
  return numel_of(shape);
}

int64_t Job::pack(DimSet dims, const PerDim& extents, int fastest, int lanes,
                  PerDim* strides) const {
  *strides = {};
  int64_t count = 1;
  const auto take = [&](int dim, int multiple) {
    if (dim < 0 || !has_dim(dims, dim) || extents[dim] == 1) return;
    (*strides)[dim] = count;
    count *= (extents[dim] + multiple - 1) / multiple * multiple;
  };
  take(fastest, lanes);
  for (int dim = rank - 1; dim >= 0; --dim) {
    if (dim != fastest) take(dim, 1);
  }
  return count;
}

int Job::vector_of(const Step& step, DimSet among) const {
  std::array<double, kMostDims> scores{};
  const auto count = [&](const Access& access) {
    if (access.local >= 0 && locals[access.local].fastest >= 0) {
      scores[locals[access.local].fastest] += 0.25 * points(locals[access.local].dims);
    }
    DimSet dims = 0, adjacent = 0;
    for (int dim = 0; dim < rank && access.view.data; ++dim) {
      DimSet moved = 1 << dim;
      for (const Move& move : access.moves)
        moved = move.dim == dim ? move.plus | move.minus : moved;
      dims |= access.view.strides[dim] ? moved : 0;
      adjacent |= std::abs(access.view.strides[dim]) == 1 ? moved : 0;
    }
    for (int dim = 0; dim < rank; ++dim)
      scores[dim] += has_dim(adjacent, dim) * double(points(dims));
  };
  for (const Access& read : step.reads) count(read);
  for (const Write& write : step.writes) count(write.target);
  int best = -1;
  for (int dim = 0; dim < rank; ++dim) {
    if (!has_dim(among & step.dims, dim) || sizes[dim] == 1) continue;
    if (best < 0 || std::pair(scores[dim], sizes[dim]) >= std::pair(scores[best], sizes[best]))
      best = dim;
  }
  return best;
}

}  // namespace opwright::detail::cuda
