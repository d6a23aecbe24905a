// The tile that a block is working on, and where each operand's elements are in it.
#pragma once

#include "opwright/detail/cuda/teams.cuh"
#include "opwright/detail/sweeps.h"

namespace opwright::detail::cuda {

// A position on each dimension.
struct Point {
  int64_t on[kMostDims];
};

// It lies in shared memory.
struct Tile {
  OPWRIGHT_DEVICE const Operand& operand(int i) const { return operands[i]; }
  OPWRIGHT_DEVICE int64_t stride(int operand, int dim) const {
    return strides[operand * rank + dim];
  }

  OPWRIGHT_DEVICE uintptr_t address_of(int operand, const Point& point) const {
    uintptr_t address = bases[operand];
#pragma unroll 1
    for (int dim = 0; dim < rank; ++dim) address += point.on[dim] * stride(operand, dim);
    return address;
  }

  OPWRIGHT_DEVICE int64_t points(DimSet dims) const {
    int64_t count = 1;
#pragma unroll 1
    for (int dim = 0; dim < rank; ++dim) count *= dims >> dim & 1 ? extents[dim] : 1;
    return count;
  }

  const KernelPlan* plan;
  const Operand* operands;
  const int64_t* strides;
  int rank;
  int64_t origin[kMostDims];
  int64_t extents[kMostDims];
  // Where position zero would be.
  uintptr_t bases[kMostOperands];
  // Whether an earlier tile has begun a fold.
  bool is_begun[kMostOperands];
  Exchange exchange;
  uint64_t own_plan[PackedPlan::kMostBytes / 8];
  alignas(16) char memory[kSharedBytes];
};

// Sets the point's positions on these dimensions, of which the last is the fastest.
OPWRIGHT_DEVICE_CALL void move_to(const Tile& tile, DimSet dims, int64_t number, Point& point) {
  for (int dim = tile.rank - 1; dim >= 0; --dim) {
    if (dims >> dim & 1) point.on[dim] = tile.origin[dim] + divide(number, tile.extents[dim]);
  }
}

OPWRIGHT_DEVICE void open(Tile& tile, const PackedPlan& packed) {
  for (int i = threadIdx.x; i < packed.bytes / 8; i += kThreads) tile.own_plan[i] = packed.words[i];
  __syncthreads();
  if (threadIdx.x == 0) {
    const KernelPlan* plan =
        packed.elsewhere ? packed.elsewhere : reinterpret_cast<const KernelPlan*>(tile.own_plan);
    tile.plan = plan;
    tile.operands = plan->at<Operand>(plan->operands_at);
    tile.strides = plan->at<int64_t>(plan->strides_at);
    tile.rank = plan->rank;
  }
  __syncthreads();
}

// Goes to this block's tile of that number. False if it has no more.
OPWRIGHT_DEVICE_CALL bool locate(Tile& tile, int64_t number) {
  const KernelPlan& plan = *tile.plan;
  // Each thread works out the position, and then where one operand is.
  const int own = threadIdx.x;
  const bool has_operand = own < plan.operand_count;
  const Operand operand = has_operand ? tile.operand(own) : Operand{};
  const bool is_local = operand.home == Operand::kShared || operand.home == Operand::kScratch;
  uintptr_t base = operand.address;
  if (operand.home == Operand::kShared) base += uintptr_t(tile.memory);
  if (operand.home == Operand::kScratch)
    base += uintptr_t(plan.scratch) + blockIdx.x * plan.scratch_bytes;
  int64_t block = blockIdx.x, copy_bytes = operand.copy_bytes;
  bool is_begun = false;
  for (int dim = plan.rank - 1; dim >= 0; --dim) {
    const int64_t size = plan.sizes[dim], span = plan.spans[dim], extent = plan.extents[dim];
    int64_t start = 0;
    if (extent < size) {
      int64_t blocks = size + span - 1;
      divide(blocks, span);
      const int64_t part = divide(block, blocks);
      int64_t tiles = smaller(span, size - part * span) + extent - 1;
      divide(tiles, extent);
      const int64_t within = divide(number, tiles);
      start = part * span + within * extent;
      if (operand.spans >> dim & 1)
        base += part * copy_bytes, copy_bytes *= blocks, is_begun |= within > 0;
    }
    if (is_local) base -= (plan.begin[dim] + start) * tile.stride(own, dim);
    if (own == 0)
      tile.origin[dim] = plan.begin[dim] + start, tile.extents[dim] = smaller(extent, size - start);
  }
  tile.bases[own] = base, tile.is_begun[own] = is_begun;
  __syncthreads();
  return number == 0;
}

// Where the element is that lies `lane` further along `vector`. Zero if it is outside its tensor.
OPWRIGHT_DEVICE_CALL uintptr_t find_element(const Tile& tile, int number, uintptr_t address,
                                            const Point& point, int vector, int lane) {
  const Operand& operand = tile.operand(number);
  const Limit* limits = tile.plan->at<Limit>(tile.plan->limits_at) + operand.first_limit;
  address += lane * tile.stride(number, vector);
  for (const Limit* limit = limits; limit < limits + operand.limits; ++limit) {
    int64_t position = limit->offset;
    if (const int index = limit->index; index >= 0) {
      const uintptr_t at = tile.address_of(index, point) + lane * tile.stride(index, vector);
      position = load_any<int64_t>(at, tile.operand(index).dtype);
    }
    for (int dim = 0; (limit->plus | limit->minus) >> dim; ++dim) {
      const int64_t own = point.on[dim] + (dim == vector ? lane : 0);
      position += limit->plus >> dim & 1 ? own : limit->minus >> dim & 1 ? -own : 0;
    }
    if (uint64_t(position) >= uint64_t(limit->size)) return 0;
    address += position * limit->stride;
  }
  return address;
}

// A position, a read that has limits, or one of an unusual dtype.
template <typename T, int kLanes>
OPWRIGHT_DEVICE_CALL Pack<T, kLanes> load_slowly(const Tile& tile, int number, uintptr_t address,
                                                 const Point& point, int vector, int count) {
  const Operand& operand = tile.operand(number);
  Pack<T, kLanes> pack;
#pragma unroll
  for (int lane = 0; lane < kLanes; ++lane) {
    const int own = smaller(lane, count - 1);
    if (operand.home == Operand::kPosition) {
      pack.at[lane] = point.on[operand.address] + (int(operand.address) == vector ? own : 0);
    } else {
      const uintptr_t found = find_element(tile, number, address, point, vector, own);
      pack.at[lane] = found ? load_any<T>(found, operand.dtype) : 0;
    }
  }
  return pack;
}

OPWRIGHT_DEVICE_CALL void scatter_lane(const Tile& tile, int number, uintptr_t address,
                                       const Point& point, int vector, int lane, double value) {
  const Operand& operand = tile.operand(number);
  if (const uintptr_t found = find_element(tile, number, address, point, vector, lane)) {
    scatter_one(*reinterpret_cast<Segment*>(found), operand.fold, operand.addend_bits,
                tile.plan->adds, value);
  }
}

// Joins a fold across a team, and has one member store it. The whole block must call it.
OPWRIGHT_DEVICE_CALL void finish_fold(Tile& tile, const Pass& pass, int number, const Point& point,
                                      int lane, bool stores, double total) {
  const Operand& operand = tile.operand(number);
  const int spacing = pass.vector == pass.inner ? 1 : kThreads >> pass.team_bits;
  total = fold_across(operand.fold, total, spacing, pass.team_bits, tile.exchange);
  if (!stores) return;
  const uintptr_t address =
      tile.address_of(number, point) + lane * tile.stride(number, pass.vector);
  if (tile.is_begun[number])
    total = fold_two(operand.fold, *reinterpret_cast<double*>(address), total);
  store_any(address, operand.dtype, total);
  // A part of a sum is judged once the parts are joined.
  if (operand.spans) return;
  const double size = math::abs(total);
  const bool is_faint = operand.is_magnified && size > 0 && size < 1 / kLargestSafeSum;
  if (is_faint || (operand.is_watched && size > kLargestSafeSum)) *tile.plan->restart = 1;
}

}  // namespace opwright::detail::cuda
