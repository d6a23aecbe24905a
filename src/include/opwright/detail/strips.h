// The loop around a sweep's element function, over one block of rows.
//
// It goes in strips of kLanes elements, and each operand has a step of its own. So one compiled
// loop serves whichever operands vary along a row, and whichever way each result is folded.
#pragma once

#include "opwright/detail/elementwise.h"

namespace opwright::detail {

inline constexpr int64_t kLanes = 16;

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
  // Along a row, it is always in the same place. A read has its value there kLanes times. A result
  // that is folded has one number, and one that is stored is not wanted.
  bool stays;
  // A position stays, but grows by this from one element to the next.
  int rise = 0;
};

// Memory that a later block will need, for this one to ask for meanwhile.
struct Ahead {
  uintptr_t address;
  int64_t step;
};

struct Block {
  // The reads, then the results.
  const Lanes* operands;
  int64_t rows;
  int64_t count;  // at least kLanes
  Ahead ahead[2];
};

struct ElementLoop {
  const void* element;
  // Returns false if float32 has proved too narrow.
  bool (*run)(const void* element, const Block& block);
  // What the element function takes each read as.
  const DType* dtypes;
};

// In an element's Inputs, for a double that is a position on an axis.
struct Position {};

template <Fold...>
struct Folds {};

// Truths are kept as zeros and ones, so that their lanes are as wide as a number's.
template <typename Value, typename Number>
using Lane = std::conditional_t<std::is_same_v<Value, bool>, Number,
                                std::conditional_t<std::is_same_v<Value, Position>, double, Value>>;

template <typename T, bool kIsPosition>
struct Reader {
  [[gnu::always_inline]] Reader(const Lanes& lanes, int64_t row)
      : at(reinterpret_cast<const T*>(lanes.data + row * lanes.row_bytes)),
        step(lanes.stays ? 0 : 1),
        rise(lanes.rise) {}

  [[gnu::always_inline]] T operator[](int lane) const {
    return kIsPosition ? at[lane] + shift : at[lane];
  }
  [[gnu::always_inline]] void move(int64_t count) {
    if constexpr (kIsPosition) {
      shift += rise * count;
    } else {
      at += step * count;
    }
  }

  const T* at;
  int64_t step;
  T rise;
  T shift = 0;
};

template <typename T, Fold kFold>
struct Writer {
  [[gnu::always_inline]] Writer(const Lanes& lanes, int64_t row)
      : at(reinterpret_cast<T*>(lanes.data + row * lanes.row_bytes)), step(lanes.stays ? 0 : 1) {
#pragma omp simd
    for (int k = 0; k < kLanes; ++k) total[k] = others[k] = identity_of(kFold);
  }

  [[gnu::always_inline]] T& operator[](int lane) {
    return kFold == Fold::none ? at[lane] : fresh[lane];
  }
  [[gnu::always_inline]] void move(int64_t count) { at += step * count; }

  // The first `seen` lanes were in the strip before too.
  [[gnu::always_inline]] void take(int seen) {
    if constexpr (kFold != Fold::none) {
      if (kFold == Fold::sum && __builtin_expect(seen > 0, false)) {
#pragma omp simd
        for (int k = 0; k < kLanes; ++k) fresh[k] = choose(k < seen, T(0), fresh[k]);
      }
      if (step) {
#pragma omp simd
        for (int k = 0; k < kLanes; ++k) at[k] = combine<kFold>(at[k], fresh[k]);
      } else {
#pragma omp simd
        for (int k = 0; k < kLanes; ++k) take_along(total[k], others[k], fresh[k]);
      }
    }
  }

  // NaNs are noted apart, so that each strip waits for only one instruction of the one before.
  [[gnu::always_inline]] static void take_along(T& total, T& nan, T value) {
    if constexpr (kFold == Fold::sum) {
      total += value;
    } else {
      total = (kFold == Fold::max ? value > total : value < total) ? value : total;
      nan = choose(value != value, value, nan);
    }
  }

  template <int Count>
  [[gnu::always_inline]] static T across(const T* lanes) {
    T half[Count / 2];
#pragma omp simd
    for (int k = 0; k < Count / 2; ++k) half[k] = combine<kFold>(lanes[k], lanes[k + Count / 2]);
    if constexpr (Count == 4) {
      return combine<kFold>(half[0], half[1]);
    } else {
      return across<Count / 2>(half);
    }
  }

  [[gnu::always_inline]] void finish() {
    if constexpr (kFold != Fold::none) {
      if (step) return;
#pragma omp simd
      for (int k = 0; k < kLanes; ++k) {
        fresh[k] = kFold == Fold::sum ? total[k] : combine<kFold>(total[k], others[k]);
      }
      *at = combine<kFold>(*at, across<kLanes>(fresh));
    }
  }

  T* at;
  int64_t step;
  T fresh[kLanes];
  T total[kLanes];
  T others[kLanes];
};

template <typename Element, typename = typename Element::Inputs,
          typename = typename Element::Outputs, typename = typename Element::Folding>
struct Strips;

template <typename Element, typename... In, typename... Out, Fold... kFolds>
struct Strips<Element, Types<In...>, Types<Out...>, Folds<kFolds...>> {
  using Number = typename Element::Number;
  static constexpr bool kReports =
      std::is_same_v<Number, float> && (Element::kMayOverflow || Element::kUsesTrig);

  template <typename Value>
  [[gnu::always_inline]] static auto as_lane(Value value) {
    if constexpr (std::is_same_v<Value, bool>) {
      return choose(value, Number(1), Number(0));
    } else {
      return value;
    }
  }

  // Returns whether an angle was too large, or a value overflowed although all that came in was
  // finite.
  [[gnu::always_inline]] static int compute(const Element& element, Lane<Out, Number>&... results,
                                            Lane<In, Number>... in) {
    Guarded<FastTrig, Number> guard, incoming;
    [&](Out... values) {
      element(guard, std::conditional_t<std::is_same_v<In, Position>, double, In>(in)...,
              values...);
      ((results = as_lane(values)), ...);
      if constexpr (kReports && Element::kMayOverflow) {
        ((std::is_same_v<Out, float> ? void(guard.watch(values)) : void()), ...);
        ((std::is_same_v<In, float> ? void(incoming.watch(in)) : void()), ...);
      }
    }(Out{}...);
    return (guard.overflowed() & !incoming.overflowed()) | guard.missed;
  }

  // The last strip overlaps the one before it, so the body is compiled only once, as vectors.
  [[gnu::always_inline]] static void row(
      const Element& element, int64_t count, int* trouble, Ahead* ahead,
      Writer<Lane<Out, Number>, kFolds>&&... out,
      Reader<Lane<In, Number>, std::is_same_v<In, Position>>... in) {
    for (int64_t left = count; left > 0; left -= kLanes) {
      int seen = 0;
      if (__builtin_expect(left < kLanes, false)) {
        seen = kLanes - left;
        (in.move(-seen), ...);
        (out.move(-seen), ...);
      }
      for (int i = 0; i < 2; ++i) {
        __builtin_prefetch(reinterpret_cast<const void*>(ahead[i].address), 0, 2);
        ahead[i].address += ahead[i].step;
      }
#pragma omp simd
      for (int lane = 0; lane < kLanes; ++lane) {
        [[maybe_unused]] const int met = compute(element, out[lane]..., in[lane]...);
        if constexpr (kReports) trouble[lane] |= met;
      }
      (out.take(seen), ...);
      (out.move(kLanes), ...);
      (in.move(kLanes), ...);
    }
    (out.finish(), ...);
  }

  template <size_t... I, size_t... O>
  [[gnu::always_inline]] static bool rows(const Element element, const Block block,
                                          std::index_sequence<I...>, std::index_sequence<O...>) {
    int trouble[kLanes] = {}, met = 0;
    Ahead ahead[] = {block.ahead[0], block.ahead[1]};
    for (int64_t r = 0; r < block.rows; ++r) {
      row(element, block.count, trouble, ahead, {block.operands[sizeof...(I) + O], r}...,
          {block.operands[I], r}...);
    }
    for (int lane = 0; kReports && lane < kLanes; ++lane) met |= trouble[lane];
    return !met;
  }

  static bool run(const void* element, const Block& block) {
    return vectorized([element, &block] {
      return rows(*static_cast<const Element*>(element), block, std::index_sequence_for<In...>(),
                  std::index_sequence_for<Out...>());
    });
  }

  static constexpr DType dtypes[] = {dtype_of<Lane<In, Number>>..., DType::undefined};
};

template <typename Element>
constexpr ElementLoop loop_of(const Element& element) {
  return {&element, Strips<Element>::run, Strips<Element>::dtypes};
}

}  // namespace opwright::detail
