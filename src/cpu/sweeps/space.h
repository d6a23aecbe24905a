// The loops of one call. Each named axis is one dimension, and `...` is as few as the tensors
// allow.
#pragma once

#include <array>

#include "opwright/detail/sweeps.h"

namespace opwright::detail::sweeps {

inline constexpr int kMostDims = 16;
using DimSet = uint32_t;
using PerDim = std::array<int64_t, kMostDims>;

constexpr bool has_dim(DimSet dims, int dim) { return (dims >> dim) & 1; }

// Elements in memory, by dimension. A stride is zero where they do not vary.
struct View {
  // Absent for zeros, and for what lies in a thread's scratch memory.
  Tensor tensor;
  char* data = nullptr;
  DType dtype = DType::undefined;
  PerDim strides{};

  static View zeros(DType dtype);
};

class Space {
 public:
  explicit Space(const SweepCall& call);

  // Dimensions are in the order of the axes, so later ones tend to be faster in memory.
  int rank() const { return rank_; }
  // The first of three dimensions of size one, for a block that needs more than its sweep has.
  int spare() const { return rank_; }
  const PerDim& sizes() const { return sizes_; }
  int64_t size(int dim) const { return sizes_[dim]; }
  int dim_of(int axis) const { return __builtin_ctz(dims_[axis]); }
  DimSet dims_of(AxisSet axes) const;
  DimSet dims_of(const View& view) const;
  // Those along which it stays the same, although they are not one long.
  DimSet spread_dims(const View& view) const { return ~dims_of(view) & ~single_dims_; }
  DimSet empty_dims() const { return empty_dims_; }
  int64_t points(DimSet dims) const { return points(dims, sizes_); }
  int64_t points(DimSet dims, const PerDim& extents) const;

  View view_of(const Tensor& tensor, const ShapeSpec& spec) const;
  // Contiguous strides over these dimensions, with `fastest` last if it is among them.
  PerDim packed_strides(DimSet dims, const PerDim& extents, int fastest) const;
  // Memory with such strides, `copies` times over.
  View new_view(DimSet dims, DType dtype, int fastest, int64_t copies = 1) const;
  // Over the dimensions along which the target varies.
  void copy(const View& source, const View& target, bool adds = false) const;

 private:
  void add_group(const SweepCall& call, int axis);
  void add_dim(int axis, int64_t size);
  int64_t group_stride(const Tensor& tensor, const ShapeSpec& spec, int position) const;

  const Sizes& call_sizes_;
  const int group_;
  int rank_ = 0;
  PerDim sizes_;
  DimSet single_dims_ = 0;
  DimSet empty_dims_ = 0;
  DimSet dims_[kMostAxes] = {};
  // For each dimension of `...`, the last of the axes that it merges.
  int group_positions_[kMostDims];
};

}  // namespace opwright::detail::sweeps
