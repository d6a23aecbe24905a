// What the runtime tells the kernel of a formula with named axes: one stage, in passes over a tile.
#pragma once

#include "opwright/detail/strips.h"

namespace opwright::detail::cuda {

inline constexpr int kThreadBits = 8;
inline constexpr int kThreads = 1 << kThreadBits;
inline constexpr int kMostDims = 16;
inline constexpr int kMostOperands = 256;
// The shared memory that a tile's temporaries may take.
inline constexpr int64_t kSharedBytes = 36 << 10;

// A thread takes 16 bytes' worth of elements at a time.
constexpr int lanes_for(DType dtype) { return dtype == DType::float64 ? 2 : 4; }

using DimSet = uint32_t;

// A subscript that may be out of range: the sum of some positions and an offset, or an index.
struct Limit {
  int64_t size;
  int64_t offset;
  int64_t stride;
  DimSet plus;
  DimSet minus;
  int index;  // an operand, or -1
};

struct Operand {
  enum Home : uint8_t { kGlobal, kShared, kScratch, kPosition };

  // For a tile's temporary it is an offset, and for a position the dimension.
  uintptr_t address;
  // A fold over several tiles goes on from one to the next, and has a copy for each block that
  // differs along `spans`.
  int64_t copy_bytes;
  DimSet spans;
  Home home;
  DType dtype;
  // `dtype`, if the operand simply lies in memory.
  DType plain_dtype;
  Fold fold;
  bool is_watched;
  bool is_magnified;
  int16_t first_limit;
  int16_t limits;
  // For a scatter: its sum has at most 2 to this power addends. Else 0.
  int16_t addend_bits;
};

// What a scatter gathers for each target, with atomics whose order does not matter.
struct Segment {
  // The bits of the largest addend, or a key for the extreme.
  unsigned long long top;
  // The sum in fixed point, to the scale of `top`.
  unsigned long long high;
  unsigned long long low;
};

// One element function at each point of a tile. A *team* of threads shares each point of `kept`,
// and divides `inner` among its members.
struct Pass {
  int element;
  // Its reads are operands from this one on, and then come its results.
  int first_operand;
  int first_result;
  // A bit for each read and each result that takes part.
  uint32_t reads;
  uint32_t stores;
  uint32_t folds;
  uint32_t scatters;
  // The reads that tell a sum which has underflowed from one of zeros.
  uint32_t magnified_reads;
  DimSet kept;
  DimSet outer;
  int inner;
  // The dimension that a thread's lanes lie along: `inner`, or one of `kept`.
  int vector;
  int team_bits;
  // So many passes, from this one on, run once for each position on `stepped`.
  int together;
  int stepped;
  bool is_backwards;
  // For a recurrence along `inner` that stays in registers: this read is that result, a step ago.
  int carried_read;
  int carried_result;
};

// Its passes, operands, strides in bytes and limits follow it in memory.
struct KernelPlan {
  template <typename T>
  OPWRIGHT_MATH_INLINE const T* at(int offset) const {
    return reinterpret_cast<const T*>(reinterpret_cast<const char*>(this) + offset);
  }

  int rank;
  int pass_count;
  int operand_count;
  int passes_at, operands_at, strides_at, limits_at;
  // Whether scatters add up, having found their scales in an earlier launch.
  bool adds;
  int64_t begin[kMostDims];
  int64_t sizes[kMostDims];
  // Of a tile, and of the run of tiles that one block takes.
  int64_t extents[kMostDims];
  int64_t spans[kMostDims];
  char* scratch;
  int64_t scratch_bytes;
  // Set if float32 proves too narrow. Null if nothing could be done about that.
  int* restart;
};

// A kernel's parameters are copied at its launch, so they hold the plan if it fits.
struct PackedPlan {
  static constexpr int kMostBytes = 3584;

  // If it is not null, nothing runs unless it is set.
  const int* condition;
  const KernelPlan* elsewhere;
  int64_t bytes;
  uint64_t words[kMostBytes / 8];
};

}  // namespace opwright::detail::cuda
