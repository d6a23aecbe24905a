// The loop around a formula's element function. Only the contiguous inner loop is a template:
// strides, broadcasting, conversion, reduction and threads are compiled once, in the runtime.
#pragma once

#include "opwright/detail/formula_arguments.h"
#include "opwright/detail/math_wide.h"
#include "opwright/detail/op.h"
#include "opwright/math.h"
#include "opwright/vectorized.h"

namespace opwright::detail {

// `operands` points to the inputs' elements, then the outputs'.
using InnerLoop = void (*)(const void* element, void* const* operands, int64_t count);
// The same, but it stops short of any elements that would need a second pass, and returns how many
// it has done. So it can overwrite its inputs.
using OnePassLoop = int64_t (*)(const void* element, void* const* operands, int64_t count);

struct ElementLoops {
  // What the element function takes each operand as.
  Span<DType> dtypes;
  InnerLoop all_outputs;
  // One loop for each output alone, if there are several.
  Span<InnerLoop> one_output;
  // A loop may run twice over a block, so it cannot overwrite its input.
  bool may_repeat;
  // Only `run_update` compiles one, and only if a loop may repeat.
  OnePassLoop one_pass = nullptr;
};

// An absent input reads as zero. A null output is skipped, and one that is smaller than the
// broadcast shape is summed into.
void run_loops(const ElementLoops& loops, const void* element, const Tensor* const* inputs,
               Span<Tensor*> outputs);

// For an output that is an input, summed over its broadcast axes. Does nothing for null.
void copy_or_sum(const Tensor& input, Tensor* output);

// What element functions are written with. None of these branches, so that loops vectorise.
OPWRIGHT_MATH_INLINE bool both(bool a, bool b) { return a & b; }
OPWRIGHT_MATH_INLINE bool either(bool a, bool b) { return a | b; }

template <typename T>
OPWRIGHT_MATH_INLINE T select_value(bool condition, T a, T b) {
  if constexpr (std::is_floating_point_v<T>) {
    return choose(condition, a, b);
  } else {
    return condition ? a : b;
  }
}

// An integer as one that wraps. A GPU's compiler has no option for that.
template <typename T>
OPWRIGHT_MATH_INLINE auto wrapping(T value) {
  if constexpr (std::is_integral_v<T>) {
    return std::conditional_t<sizeof(T) == 8, uint64_t, uint32_t>(value);
  } else {
    return value;
  }
}

// An element function calls what may need a second pass through a guard: `Trig` says how to take
// sines, and `watch` notes a value that overflow may have spoilt.
template <typename Trig, typename T>
struct Guarded : Trig {
  // Only an infinity or a NaN times zero has a bit besides the sign.
  OPWRIGHT_MATH_INLINE T watch(T value) {
    if constexpr (std::is_floating_point_v<T>) seen |= to_bits(value * 0);
    return value;
  }
  // As `watch(1 / value)`, without the division, which can be a third of a loop's time.
  OPWRIGHT_MATH_INLINE void watch_reciprocal([[maybe_unused]] T value) {
    if constexpr (std::is_floating_point_v<T>) {
      constexpr T kLargestToOverflow = (sizeof(T) == 4 ? FLT_MIN : DBL_MIN) / 4;
      seen |= to_bits(choose(math::abs(value) > kLargestToOverflow, T(0), T(1)));
    }
  }
  OPWRIGHT_MATH_INLINE bool overflowed() const { return seen << 1; }

  std::conditional_t<sizeof(T) == 8, uint64_t, uint32_t> seen = 0;
};

struct WideTrig {
  static math::Wide sin(const math::Wide& x) { return math::sin(x); }
  static math::Wide cos(const math::Wide& x) { return math::cos(x); }
  static math::Wide tan(const math::Wide& x) { return math::tan(x); }
};

template <typename T>
using Widened = std::conditional_t<std::is_same_v<T, bool>, bool, math::Wide>;

template <typename... T>
struct Types {};

// Compilers vectorise loads and stores of bytes, but not of bools.
template <typename T>
using Stored = std::conditional_t<std::is_same_v<T, bool>, uint8_t, T>;

// A few vectors of results, which wait in registers until they are known to be good.
template <typename T>
struct Pending {
  static constexpr int64_t kLength = 64;
  // Leaves the values unset.
  Pending() {}
  Stored<T> values[kLength];
};

template <typename T>
[[gnu::always_inline]] inline void prefetch_beyond(const T* first, int64_t count) {
  constexpr size_t kAhead = 2048, kLine = 64;
  for (size_t byte = 0; byte < count * sizeof(T); byte += kLine) {
    __builtin_prefetch(reinterpret_cast<const char*>(first) + kAhead + byte);
  }
}

// For a loop whose speed memory sets. With AVX-512 it would take a tenth longer.
template <typename Body>
void vectorized_lightly(const Body& body) {
#if defined(__x86_64__)
  if (vector_level != VectorLevel::baseline) return run_avx2(body);
#endif
  run_baseline(body);
}

template <typename Element, typename Inputs, typename Outputs, typename InputIndices,
          typename OutputIndices>
struct LoopsFor;

template <typename Element, typename... In, typename... Out, size_t... I, size_t... O>
struct LoopsFor<Element, Types<In...>, Types<Out...>, std::index_sequence<I...>,
                std::index_sequence<O...>> {
  static constexpr int kAll = -1;

  using Number = typename Element::Number;
  static constexpr bool kWatches = Element::kMayOverflow && std::is_floating_point_v<Number>;

  template <typename Guard, typename Value>
  [[gnu::always_inline]] static Value watched(Guard& guard, Value value) {
    if constexpr (kWatches && std::is_floating_point_v<Value>) guard.watch(value);
    return value;
  }

  // The compiler drops whatever the outputs that are not stored would have needed.
  template <int Only, typename Trig>
  [[gnu::always_inline]] static auto sweep(const Element element, int64_t count,
                                           const Stored<In>*... in, Stored<Out>*... out) {
    Guarded<Trig, Number> guard;
    OPWRIGHT_INDEPENDENT
    for (int64_t i = 0; i < count; ++i) {
      [&](Out... value) {
        element(guard, static_cast<In>(in[i])..., value...);
        ((Only == kAll || Only == int{O} ? void(out[i] = watched(guard, value)) : void()), ...);
      }(Out{}...);
    }
    return guard;
  }

  // Computes again, in a type that does not overflow, the elements that did from finite inputs.
  [[gnu::cold, gnu::noinline]] static void mend(const Element& element, int64_t count,
                                                const Stored<In>*... in, Stored<Out>*... out) {
    const auto wide = element.in_wide_numbers();
    for (int64_t i = 0; i < count; ++i) {
      if (!(math::isfinite(in[i]) && ...)) continue;
      Guarded<ExactTrig, Number> guard;
      [&](Out... value) { element(guard, static_cast<In>(in[i])..., value...); }(Out{}...);
      if (!guard.overflowed() && ((!out || math::isfinite(out[i])) && ...)) continue;
      Guarded<WideTrig, math::Wide> unused;
      [&](Widened<Out>... value) {
        wide(unused, static_cast<In>(in[i])..., value...);
        ((out ? void(out[i] = static_cast<Out>(value)) : void()), ...);
      }(Widened<Out>{}...);
    }
  }

  template <int Only>
  static void loop(const void* closure, void* const* operands, int64_t count) {
    const auto& element = *static_cast<const Element*>(closure);
    const auto run = [&element, operands, count](auto trig) {
      return sweep<Only, decltype(trig)>(element, count,
                                         static_cast<const Stored<In>*>(operands[I])...,
                                         static_cast<Stored<Out>*>(operands[sizeof...(I) + O])...);
    };
    if constexpr (!std::is_floating_point_v<Number>) {
      run(ExactTrig{});
    } else if constexpr (!kWatches && Element::kIsLight) {
      vectorized_lightly([=] { run(FastTrig{}); });
    } else if constexpr (!kWatches && !Element::kUsesTrig) {
      vectorized([=] { run(FastTrig{}); });
    } else {
      auto guard = vectorized([=] { return run(FastTrig{}); });
      if constexpr (Element::kUsesTrig) {
        if (guard.missed) guard.seen = run(ExactTrig{}).seen;
      }
      if constexpr (kWatches) {
        if (!guard.overflowed()) return;
        mend(element, count, static_cast<const Stored<In>*>(operands[I])...,
             static_cast<Stored<Out>*>(Only == kAll || Only == int{O} ? operands[sizeof...(I) + O]
                                                                      : nullptr)...);
      }
    }
  }

  [[gnu::always_inline]] static int64_t sweep_while_good(const Element element, int64_t count,
                                                         const Stored<In>*... in,
                                                         Stored<Out>*... out) {
    constexpr int64_t kLength = Pending<Number>::kLength;
    int64_t at = 0;
    const auto store_if_good = [&](Pending<Out>&&... results) {
      const auto guard = sweep<kAll, FastTrig>(element, kLength, (in + at)..., results.values...);
      if ((Element::kUsesTrig && guard.missed) || (kWatches && guard.overflowed())) return false;
      (__builtin_memcpy(out + at, results.values, sizeof results.values), ...);
      return true;
    };
    for (; at + kLength <= count; at += kLength) {
      (prefetch_beyond(in + at, kLength), ...);
      if (!store_if_good(Pending<Out>()...)) break;
    }
    return at;
  }

  static int64_t one_pass(const void* closure, void* const* operands, int64_t count) {
    return vectorized([=] {
      return sweep_while_good(*static_cast<const Element*>(closure), count,
                              static_cast<const Stored<In>*>(operands[I])...,
                              static_cast<Stored<Out>*>(operands[sizeof...(I) + O])...);
    });
  }

  static constexpr bool kSeveral = sizeof...(O) > 1;
  static constexpr DType dtypes[] = {dtype_of<In>..., dtype_of<Out>...};
  static constexpr InnerLoop singles[] = {loop<(kSeveral ? static_cast<int>(O) : kAll)>...};
  static constexpr ElementLoops loops{dtypes, loop<kAll>, singles, Element::kUsesTrig || kWatches};
};

template <typename Element, size_t Inputs, size_t Outputs>
using LoopsOf = LoopsFor<Element, typename Element::Inputs, typename Element::Outputs,
                         std::make_index_sequence<Inputs>, std::make_index_sequence<Outputs>>;

template <typename Element, size_t Inputs, size_t Outputs>
void run_elementwise(const Element& element, const Tensor* const (&inputs)[Inputs],
                     Tensor* const (&outputs)[Outputs]) {
  run_loops(LoopsOf<Element, Inputs, Outputs>::loops, &element, inputs, outputs);
}

// The same for an op whose speed in place is worth compiling one more loop.
template <typename Element, size_t Inputs, size_t Outputs>
void run_update(const Element& element, const Tensor* const (&inputs)[Inputs],
                Tensor* const (&outputs)[Outputs]) {
  using Loops = LoopsOf<Element, Inputs, Outputs>;
  ElementLoops loops = Loops::loops;
  if constexpr (Loops::loops.may_repeat && std::is_floating_point_v<typename Element::Number>) {
    loops.one_pass = Loops::one_pass;
  }
  run_loops(loops, &element, inputs, outputs);
}

}  // namespace opwright::detail
