// The kernel of a formula with named axes: a schedule of sweeps, which the runtime carries out.
//
// A sweep computes one value at every point of some axes, and stores or folds it. Only its element
// function and the loop over one block are generated. The runtime chooses the axis that vectors run
// along, and owns tiles, threads, strides, conversion and folding.
#pragma once

#include "opwright/detail/axes.h"
#include "opwright/detail/elementwise.h"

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
  // The input, the sweep whose result it is, or the axis.
  int number;
  // Outside the tensor, a read gives zero.
  Span<Subscript> subscripts;
};

enum class Fold : uint8_t { none, sum, max, min };

// Beyond this, the third power of a sum's root would leave float32's range.
inline constexpr double kLargestSafeSum = 1e24;

enum SweepFlag : uint32_t {
  kWhole = 1 << 0,        // later stages read its result, so one tile's is not enough
  kExact = 1 << 1,        // it computes with positions, in double
  kProduct = 1 << 2,      // a matrix product of its two reads
  kGated = 1 << 3,        // the first factor's zeros come from a test, and win over NaN
  kWatched = 1 << 4,      // a sum whose size would spoil what is made from it in float32
  kRecallsZero = 1 << 5,  // `saved` includes this correction already
};

struct Sweep {
  AxisSet space;
  // Those of `space` that are folded away.
  AxisSet folded = 0;
  Fold fold = Fold::none;
  Span<Read> reads;
  // Among the call's element functions. Without one, the value is that of the read.
  int element = -1;
  uint32_t flags = 0;
  // The output that it fills, or the index input whose worst position it finds.
  int output = -1;
  int checks = -1;
  // An input that holds the result already. It is used if its dtype is wide enough and no element
  // is beyond the limit.
  int saved = -1;
  double saved_limit = 0;
};

// Sweeps that all run on one tile of some axes before any goes on to the next tile.
struct Stage {
  AxisSet tiled;
  Span<int> sweeps;
};

struct Schedule {
  Span<Sweep> sweeps;
  Span<Stage> stages;
};

inline constexpr int64_t kLanes = 16;

// One operand of a block. Where all of a row is one value, it is stored kLanes times.
struct Lanes {
  char* data;
  int64_t row_bytes;
  bool repeats;
};

// Memory that a later block will need, for this one to ask for meanwhile.
struct Ahead {
  uintptr_t address;
  int64_t step;
};

struct Block {
  const Lanes* reads;
  Lanes result;
  int64_t rows;
  int64_t count;  // at least kLanes
  Ahead ahead;
};

enum BlockTrouble : uint32_t { kOverflowed = 1, kMissedAngle = 2 };

struct ElementLoop {
  const void* element;
  // Returns the BlockTrouble that it met.
  uint32_t (*run)(const void* element, const Block& block);
  // What the element function takes each read as.
  const DType* dtypes;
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

template <typename Element, typename Inputs, typename Outputs, typename Indices>
struct BlockLoop;

template <typename Element, typename... In, typename Out, size_t... I>
struct BlockLoop<Element, Types<In...>, Types<Out>, std::index_sequence<I...>> {
  using Number = typename Element::Number;
  static constexpr bool kIsFloat = std::is_same_v<Number, float>;
  static constexpr bool kReports = kIsFloat && (Element::kMayOverflow || Element::kUsesTrig);

  // Truths are kept as zeros and ones, so that all lanes are as wide as a number.
  template <typename Value>
  using Lane = std::conditional_t<std::is_same_v<Value, bool>, Number, Value>;

  [[gnu::always_inline]] static uint32_t compute(const Element& element, Lane<Out>& result,
                                                 Lane<In>... in) {
    Guarded<FastTrig, Number> guard;
    Out value;
    element(guard, static_cast<In>(in)..., value);
    if constexpr (std::is_same_v<Out, bool>) {
      result = choose(value, Number(1), Number(0));
    } else {
      result = value;
    }
    if constexpr (!kReports) return 0;
    if constexpr (Element::kMayOverflow && std::is_same_v<Out, float>) guard.watch(value);
    return guard.overflowed() * kOverflowed | (guard.missed != 0) * kMissedAngle;
  }

  // The last strip overlaps the one before it, so the body is compiled only once, as vectors.
  [[gnu::always_inline]] static void row(const Element& element, const Block& block,
                                         uint32_t* trouble, uintptr_t& ahead, Lane<Out>* out,
                                         const Lane<In>*... in) {
    [[maybe_unused]] const int64_t steps[] = {block.reads[I].repeats ? 0 : kLanes..., 0};
    const int64_t ahead_step = block.ahead.step;
    for (int64_t left = block.count; left > 0; left -= kLanes) {
      if (__builtin_expect(left < kLanes, false)) {
        out -= kLanes - left;
        ((in -= steps[I] ? kLanes - left : 0), ...);
      }
      __builtin_prefetch(reinterpret_cast<const void*>(ahead), 0, 2);
      ahead += ahead_step;
#pragma omp simd
      for (int lane = 0; lane < kLanes; ++lane) {
        [[maybe_unused]] const uint32_t met = compute(element, out[lane], in[lane]...);
        if constexpr (kReports) trouble[lane] |= met;
      }
      out += kLanes;
      ((in += steps[I]), ...);
    }
  }

  template <typename Value>
  [[gnu::always_inline]] static Lane<Value>* row_of(const Lanes& lanes, int64_t row) {
    return reinterpret_cast<Lane<Value>*>(lanes.data + row * lanes.row_bytes);
  }

  static uint32_t run(const void* closure, const Block& block) {
    return vectorized([closure, &block] {
      const Element element = *static_cast<const Element*>(closure);
      uint32_t trouble[kLanes] = {}, met = 0;
      uintptr_t ahead = block.ahead.address;
      for (int64_t r = 0; r < block.rows; ++r) {
        row(element, block, trouble, ahead, row_of<Out>(block.result, r),
            row_of<In>(block.reads[I], r)...);
      }
      for (int lane = 0; kReports && lane < kLanes; ++lane) met |= trouble[lane];
      return met;
    });
  }

  static constexpr DType dtypes[] = {dtype_of<Lane<In>>..., DType::undefined};
};

template <typename... T>
constexpr auto indices_of(Types<T...>) {
  return std::index_sequence_for<T...>();
}

template <typename Element>
ElementLoop loop_of(const Element& element) {
  using Inputs = typename Element::Inputs;
  using Loop =
      BlockLoop<Element, Inputs, typename Element::Outputs, decltype(indices_of(Inputs()))>;
  return {&element, Loop::run, Loop::dtypes};
}

template <typename T, typename... Elements>
bool run_sweeps(const Schedule& schedule, const Sizes& sizes,
                std::initializer_list<const Tensor*> inputs, std::initializer_list<Tensor*> outputs,
                std::initializer_list<double> offsets, const Elements&... elements) {
  const ElementLoop loops[] = {loop_of(elements)..., {}};
  return run_schedule(
      {schedule, sizes, dtype_of<T>, inputs.begin(), outputs.begin(), offsets.begin(), loops});
}

}  // namespace opwright::detail
