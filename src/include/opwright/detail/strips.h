// The loop around a sweep's element function, over one block of rows.
//
// It is compiled for wide vectors along the axis that the generator expects rows to run along,
// where it knows which operands stay the same. It is compiled once more, for the narrowest vectors,
// with a step for each operand, and that serves any other axis.
#pragma once

#include "opwright/detail/elementwise.h"

namespace opwright::detail {

// The most elements in a strip.
inline constexpr int64_t kLanes = 16;
// The elements in a strip of the general loop.
inline constexpr int64_t kNarrowLanes = 4;

// The most numbers that are added one after another in float32.
inline constexpr int kMostAddends = 128;

enum class Fold : uint8_t { none, sum, max, min };

// A NaN wins.
template <Fold kFold, typename T>
[[gnu::always_inline]] inline T combine(T a, T b) {
  if constexpr (kFold == Fold::sum) return a + b;
  return choose(either(kFold == Fold::max ? b > a : b < a, b != b), b, a);
}

constexpr double identity_of(Fold fold) {
  return fold == Fold::max ? -__builtin_inf() : fold == Fold::min ? __builtin_inf() : 0;
}

// Where one operand of a block is.
struct Lanes {
  char* data;
  int64_t row_bytes;
  // It is in the same place all along a row. The general loop finds such a read there
  // kNarrowLanes times. Such a fold leaves one strip there, which is still to be folded.
  bool stays;
  // A position has no data. It starts here, and grows by `row_bytes` from row to row.
  int64_t start;
};

// Memory that a later block will need, for this one to ask for meanwhile.
struct Ahead {
  uintptr_t address;
  int64_t step;  // in bytes, for each strip
};
inline constexpr int kMostAhead = 4;

struct Block {
  // The reads, then the results.
  const Lanes* operands;
  int64_t rows;
  // If it is less than kLanes, each operand that moves is padded to that.
  int64_t count;
  const Ahead* ahead;
};

struct ElementLoop {
  // Each returns false if float32 has proved too narrow.
  using Run = bool (*)(const void* element, const Block& block);

  const void* element;
  Run general;
  // Null if there is none for this CPU.
  Run wide;
  // One bit for each operand that stays in the wide loop.
  uint64_t staying;
  // What the element function takes each read as.
  const DType* dtypes;
  bool may_overflow;
};

// The elements in a strip of the wide loop. Doubles have none for AVX-512, to save compiling it.
constexpr int wide_lanes(DType dtype, VectorLevel level) {
  return dtype == DType::float64 ? 4 : level == VectorLevel::avx512 ? 16 : 8;
}

// In an element's Inputs, for a double that is a position on an axis.
struct Position {};

template <Fold...>
struct Folds {};

// Truths are kept as zeros and ones, so that their lanes are as wide as a number's.
template <typename Value, typename Number>
using Lane = std::conditional_t<std::is_same_v<Value, bool>, Number,
                                std::conditional_t<std::is_same_v<Value, Position>, double, Value>>;

// A test on attributes, as an element function keeps it.
constexpr int uniform_truth(bool holds) { return holds ? kLanes : 0; }

template <typename T>
struct LaneGuard : Guarded<FastTrig, T> {
  // Asked anew for each lane: compilers do not vectorise a loop that mixes one bool with many.
  [[gnu::always_inline]] bool holds(int truth) const { return lane < truth; }

  int lane;
};

enum class Motion { either, stays, moves };

template <typename T, bool kIsPosition, Motion kMotion>
struct Reader {
  [[gnu::always_inline]] Reader(const Lanes& lanes, int64_t row)
      : at(kIsPosition ? nullptr : reinterpret_cast<const T*>(lanes.data + row * lanes.row_bytes)),
        mask(kMotion == Motion::moves || (kMotion == Motion::either && !lanes.stays) ? -1 : 0),
        value(kIsPosition                ? lanes.start + row * lanes.row_bytes
              : kMotion == Motion::stays ? *at
                                         : 0) {}

  [[gnu::always_inline]] T get(int64_t first, int lane) const {
    if constexpr (kMotion == Motion::stays) return value;
    return kIsPosition ? value + (int(first + lane) & int(mask)) : (at + (first & mask))[lane];
  }

  const T* at;
  int64_t mask;
  T value;
};

template <typename T, Fold kFold, Motion kMotion, int kWidth>
struct Writer {
  [[gnu::always_inline]] Writer(const Lanes& lanes, int64_t row)
      : at(reinterpret_cast<T*>(lanes.data + row * lanes.row_bytes)),
        mask(kMotion == Motion::moves || (kMotion == Motion::either && !lanes.stays) ? -1 : 0) {
    if constexpr (kMotion != Motion::stays) return;
#pragma omp simd
    for (int k = 0; k < kWidth; ++k) totals[k] = others[k] = identity_of(kFold);
  }

  // A lane is not new if the strip before has had it too, or if it is past the end of the row.
  [[gnu::always_inline]] void put(int64_t first, int lane, [[maybe_unused]] bool is_new, T value) {
    if constexpr (kFold != Fold::none) value = choose(is_new, value, T(identity_of(kFold)));
    if constexpr (kMotion != Motion::stays) {
      T& target = (at + (first & mask))[lane];
      target = kFold == Fold::none ? value : combine<kFold>(target, value);
    } else if constexpr (kFold == Fold::sum) {
      totals[lane] += value;
    } else {
      // NaNs are noted apart, so that each strip waits for only one instruction of the one before.
      const T total = totals[lane];
      totals[lane] = (kFold == Fold::max ? value > total : value < total) ? value : total;
      others[lane] = choose(value != value, value, others[lane]);
    }
  }

  [[gnu::always_inline]] void end_run() {
    if constexpr (kMotion != Motion::stays || kFold != Fold::sum) return;
#pragma omp simd
    for (int k = 0; k < kWidth; ++k) others[k] += totals[k], totals[k] = 0;
  }

  [[gnu::always_inline]] void finish() {
    if constexpr (kMotion != Motion::stays) return;
    // A sum's totals are zeros by now, but a plain copy would go through the stack in halves.
#pragma omp simd
    for (int k = 0; k < kWidth; ++k) at[k] = combine<kFold>(totals[k], others[k]);
  }

  T* at;
  int64_t mask;
  T totals[kWidth];
  // The sum of the earlier runs, or the NaNs that an extreme has met.
  T others[kWidth];
};

template <typename Element, typename = typename Element::Inputs,
          typename = typename Element::Outputs, typename = typename Element::Folding>
struct Strips;

template <typename Element, typename... In, typename... Out, Fold... kFolds>
struct Strips<Element, Types<In...>, Types<Out...>, Folds<kFolds...>> {
  using Number = typename Element::Number;
  static constexpr bool kIsFloat = std::is_same_v<Number, float>;
  static constexpr bool kReports = kIsFloat && (Element::kMayOverflow || Element::kUsesTrig);

  template <typename Value>
  [[gnu::always_inline]] static auto as_lane(Value value) {
    if constexpr (std::is_same_v<Value, bool>) {
      return choose(value, Number(1), Number(0));
    } else {
      return value;
    }
  }

  // Has a bit besides the top one if an angle was too large, or a watched value was not finite.
  template <typename... Writers>
  [[gnu::always_inline]] static uint32_t compute(const Element& element, int64_t first, int lane,
                                                 bool is_new, Lane<In, Number>... in, Out... values,
                                                 Writers&... out) {
    LaneGuard<Number> guard{{}, lane};
    element(guard, std::conditional_t<std::is_same_v<In, Position>, double, In>(in)..., values...);
    (out.put(first, lane, is_new, as_lane(values)), ...);
    return guard.seen | guard.missed;
  }

  template <bool kIsWide, int kWidth, typename, typename>
  struct Loop;

  template <bool kIsWide, int kWidth, size_t... I, size_t... O>
  struct Loop<kIsWide, kWidth, std::index_sequence<I...>, std::index_sequence<O...>> {
    static constexpr Motion motion_of(size_t operand) {
      if (!kIsWide) return Motion::either;
      return (Element::kStaying >> operand) & 1 ? Motion::stays : Motion::moves;
    }

    // After the whole strips comes one that overlaps them, so that the body is compiled only once.
    [[gnu::always_inline]] static void row(
        const Element& element, int count, uint32_t* trouble, Ahead* ahead,
        Writer<Lane<Out, Number>, kFolds, motion_of(sizeof...(I) + O), kWidth>&&... out,
        Reader<Lane<In, Number>, std::is_same_v<In, Position>, motion_of(I)>... in) {
      for (int done = 0, end; done < count; done = end) {
        const bool is_last = count - done < kWidth;
        const int start = is_last && done > 0 ? count - kWidth : done;
        const unsigned seen = done - start, fresh = count - done;
        const int strips = fresh / kWidth;
        end = is_last ? count : done + (strips < kMostAddends ? strips : kMostAddends) * kWidth;
        for (int64_t first = start; first < end; first += kWidth) {
          for (int i = 0; kIsWide && i < Element::kAhead; ++i) {
            __builtin_prefetch(reinterpret_cast<const void*>(ahead[i].address), 0, 2);
            ahead[i].address += ahead[i].step;
          }
#pragma omp simd
          for (int lane = 0; lane < kWidth; ++lane) {
            [[maybe_unused]] const uint32_t met = compute(element, first, lane, lane - seen < fresh,
                                                          in.get(first, lane)..., Out{}..., out...);
            if constexpr (kReports) trouble[lane] |= met;
          }
        }
        (out.end_run(), ...);
      }
      (out.finish(), ...);
    }

    [[gnu::always_inline]] bool operator()() const {
      const Element element = *static_cast<const Element*>(closure);
      uint32_t trouble[kWidth] = {}, met = 0;
      Ahead ahead[kMostAhead];
      for (int i = 0; i < Element::kAhead; ++i) ahead[i] = block.ahead[i];
      const Lanes* const operands = block.operands;
      int64_t r = 0;
      if constexpr (kIsWide && Element::kHasShortRows) {
        // With the count known, nothing is left of a row's loops.
        for (const int64_t rows = block.count == kLanes ? block.rows : 0; r < rows; ++r) {
          row(element, kLanes, trouble, ahead, {operands[sizeof...(I) + O], r}...,
              {operands[I], r}...);
        }
      }
      for (const int64_t rows = block.rows, count = block.count; r < rows; ++r) {
        row(element, count, trouble, ahead, {operands[sizeof...(I) + O], r}...,
            {operands[I], r}...);
      }
      for (int lane = 0; kReports && lane < kWidth; ++lane) met |= trouble[lane];
      return !(met << 1);
    }

    const void* closure;
    const Block& block;
  };

  template <bool kIsWide, int kWidth>
  using LoopOf =
      Loop<kIsWide, kWidth, std::index_sequence_for<In...>, std::index_sequence_for<Out...>>;

  static bool general(const void* element, const Block& block) {
    return LoopOf<false, kNarrowLanes>{element, block}();
  }

  template <VectorLevel kLevel>
  static bool wide(const void* element, const Block& block) {
    const LoopOf<true, wide_lanes(dtype_of<Number>, kLevel)> loop{element, block};
#if defined(__x86_64__)
    if constexpr (kLevel == VectorLevel::avx512) {
      return run_avx512(loop);
    } else {
      return run_avx2(loop);
    }
#else
    return loop();
#endif
  }

  static ElementLoop::Run best_wide() {
    if constexpr (Element::kHasWideLoop) {
#if defined(__x86_64__)
      if (vector_level == VectorLevel::baseline) return nullptr;
      if constexpr (kIsFloat) {
        if (vector_level == VectorLevel::avx512) return wide<VectorLevel::avx512>;
      }
#endif
      return wide<VectorLevel::avx2>;
    }
    return nullptr;
  }

  static constexpr DType dtypes[] = {dtype_of<Lane<In, Number>>..., DType::undefined};
};

template <typename Element>
ElementLoop loop_of(const Element& element) {
  using Own = Strips<Element>;
  return {&element,          Own::general, Own::best_wide(),
          Element::kStaying, Own::dtypes,  Element::kMayOverflow};
}

}  // namespace opwright::detail
