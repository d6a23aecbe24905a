// The kernel of a formula with named axes: a schedule of sweeps, which the runtime carries out.
//
// A sweep computes some values at every point of some axes, and stores or folds each. Only its
// element function and the loop over one block are generated. The runtime chooses the axis that
// vectors run along, and owns tiles, threads, strides, conversion and folding.
#pragma once

#include "opwright/detail/axes.h"
#include "opwright/detail/strips.h"

namespace opwright::detail {

// Where a read is on one axis: at the sum of some positions and an offset, or at an index.
struct Subscript {
  int axis;
  AxisSet plus = 0;
  AxisSet minus = 0;
  int offset = -1;  // among the call's offsets
  int index = -1;   // the input that holds the positions
};

struct Read {
  enum Source { kInput, kResult, kPosition };

  Source source;
  // Which input, result or axis.
  int number;
  // Outside the tensor, a read gives zero.
  Span<Subscript> subscripts;
};

// Beyond this, the third power of a sum's root would leave float32's range.
inline constexpr double kLargestSafeSum = 1e24;

enum ResultFlag : uint32_t {
  kWhole = 1 << 0,        // later stages read it, so one tile's worth is not enough
  kExact = 1 << 1,        // it is made of positions, and so is double
  kWatched = 1 << 2,      // a sum whose size would spoil what is made from it in float32
  kRecallsZero = 1 << 3,  // `saved` includes this correction already
  // A sum that several stages must get the same bits for. Its element function only stores the
  // addends, and they are added one by one.
  kInOrder = 1 << 4,
  kMagnified = 1 << 5,  // a sum whose underflow a root, a logarithm or a division would bring back
  kState = 1 << 6,      // a recurrence reads it at earlier positions
  kOnlyCarried = 1 << 7,  // a state that no other sweep reads, and so is never kept
};

// One position on a short axis that the schedule has written out.
struct Fixed {
  int axis;
  int position;
};

struct Result {
  // One bit for each of its sweep's reads that it is made from.
  uint32_t reads = 0;
  Fold fold = Fold::none;
  AxisSet folded = 0;
  uint32_t flags = 0;
  // The output that it fills, and which part of it.
  int output = -1;
  Span<Fixed> at;
  // The index input whose worst position it is.
  int checks = -1;
  // An input that holds it already. That is used if its dtype is wide enough and no element is
  // beyond the limit.
  int saved = -1;
  double saved_limit = 0;
  // For a scatter, the index on each axis that it adds. Its element function only stores.
  Span<Subscript> targets;
};

// What a sweep has in place of an element function.
enum : int {
  kItsRead = -1,
  kProduct = -2,       // the matrix product of its two reads
  kGatedProduct = -3,  // the first factor's negative zeros come from a test, and win over NaN
};

// Sweeps that go along an axis in order, and read what they have computed at earlier positions.
struct Recurrence {
  int axis = -1;
  // The first of them. The others follow it.
  int first = -1;
  bool is_backwards = false;
  // It is one sweep, whose rows follow from the rows before. Else each takes one step in turn.
  bool is_carried = false;
  // Each state is a multiple of an earlier one, plus what does not depend on any.
  bool is_linear = false;
};

struct Sweep {
  AxisSet space;
  Span<Read> reads;
  // A run of the schedule's results.
  int first;
  int count;
  // Among the call's element functions.
  int element;
  // The axis that the element function's wide loop runs along, or -1.
  int along = -1;
  Recurrence recurrence;
};

// Sweeps that all run on one tile of some axes before any goes on to the next tile.
struct Stage {
  AxisSet tiled;
  Span<int> sweeps;
};

struct Schedule {
  Span<Result> results;
  Span<Sweep> sweeps;
  Span<Stage> stages;
  // The index inputs whose every element must be in range. Any other has a result that checks it.
  Span<int> indices;
};

struct SweepCall {
  const Schedule& schedule;
  const Sizes& sizes;
  DType dtype;
  const Tensor* const* inputs;
  Tensor* const* outputs;
  const double* offsets;
  const ElementLoop* loops;
};

// An absent input reads as zero. A null output is skipped, and one whose `...` is smaller than the
// call's is summed into. Returns false if float32 has proved too narrow.
bool run_schedule(const SweepCall& call);

// Whether a saved statistic on the CPU is as good as one that is computed again in `dtype`.
bool is_trusted(const Tensor& saved, DType dtype, double limit);

template <typename T, typename... Elements>
bool run_sweeps(const Schedule& schedule, const Sizes& sizes,
                std::initializer_list<const Tensor*> inputs, std::initializer_list<Tensor*> outputs,
                std::initializer_list<double> offsets, const Elements&... elements) {
  const ElementLoop loops[] = {loop_of(elements)..., {}};
  return run_schedule(
      {schedule, sizes, dtype_of<T>, inputs.begin(), outputs.begin(), offsets.begin(), loops});
}

}  // namespace opwright::detail
