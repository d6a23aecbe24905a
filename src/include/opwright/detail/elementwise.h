// The loop around a formula's element function. Only the contiguous inner loop is a template:
// strides, broadcasting, conversion, reduction and threads are compiled once, in the runtime.
#pragma once

#include "opwright/detail/op.h"
#include "opwright/math.h"
#include "opwright/vectorized.h"

namespace opwright::detail {

// `operands` points to the inputs' elements, then the outputs'.
using InnerLoop = void (*)(const void* element, void* const* operands, int64_t count);

struct ElementLoops {
  // What the element function takes each operand as.
  Span<DType> dtypes;
  InnerLoop all_outputs;
  // One loop for each output alone, if there are several.
  Span<InnerLoop> one_output;
  // A loop may run twice over a block, so it cannot overwrite its input.
  bool may_repeat;
};

// An absent input reads as zero. A null output is skipped, and one that is smaller than the
// broadcast shape is summed into.
void run_loops(const ElementLoops& loops, const void* element, const Tensor* const* inputs,
               Span<Tensor*> outputs);

// For an output that is an input, summed over its broadcast axes. Does nothing for null.
void copy_or_sum(const Tensor& input, Tensor* output);

// What element functions are written with. None of these branches, so that loops vectorise.
[[gnu::always_inline]] inline bool both(bool a, bool b) { return a & b; }
[[gnu::always_inline]] inline bool either(bool a, bool b) { return a | b; }

template <typename T>
[[gnu::always_inline]] inline T select_value(bool condition, T a, T b) {
  if constexpr (std::is_floating_point_v<T>) {
    return choose(condition, a, b);
  } else {
    return condition ? a : b;
  }
}

int64_t attribute_within(Scalar value, DType dtype, int64_t lowest, int64_t highest);

// An attribute as an element. Beyond an integer type's range a float saturates, and an int throws.
template <typename T>
T attribute_as(Scalar value) {
  if constexpr (std::is_floating_point_v<T> || std::is_same_v<T, bool>) {
    return value.to<T>();
  } else {
    constexpr int64_t highest = std::make_unsigned_t<T>(-1) >> std::is_signed_v<T>;
    return attribute_within(value, dtype_of<T>, std::is_signed_v<T> ? -highest - 1 : 0, highest);
  }
}

template <typename... T>
struct Types {};

// Compilers vectorise loads and stores of bytes, but not of bools.
template <typename T>
using Stored = std::conditional_t<std::is_same_v<T, bool>, uint8_t, T>;

template <typename Element, typename Inputs, typename Outputs, typename InputIndices,
          typename OutputIndices>
struct LoopsFor;

template <typename Element, typename... In, typename... Out, size_t... I, size_t... O>
struct LoopsFor<Element, Types<In...>, Types<Out...>, std::index_sequence<I...>,
                std::index_sequence<O...>> {
  static constexpr int kAll = -1;

  // The compiler drops whatever the outputs that are not stored would have needed.
  template <int Only, typename Trig>
  [[gnu::always_inline]] static Trig sweep(const Element element, int64_t count,
                                           const Stored<In>*... in, Stored<Out>*... out) {
    Trig trig;
    OPWRIGHT_INDEPENDENT
    for (int64_t i = 0; i < count; ++i) {
      [&](Out... value) {
        element(trig, static_cast<In>(in[i])..., value...);
        ((Only == kAll || Only == static_cast<int>(O) ? void(out[i] = value) : void()), ...);
      }(Out{}...);
    }
    return trig;
  }

  template <int Only>
  static void loop(const void* closure, void* const* operands, int64_t count) {
    const auto run = [=](auto trig) {
      return sweep<Only, decltype(trig)>(*static_cast<const Element*>(closure), count,
                                         static_cast<const Stored<In>*>(operands[I])...,
                                         static_cast<Stored<Out>*>(operands[sizeof...(I) + O])...);
    };
    if constexpr (std::is_floating_point_v<typename Element::Number>) {
      const FastTrig trig = vectorized([=] { return run(FastTrig{}); });
      if constexpr (Element::kUsesTrig) {
        if (trig.missed) run(ExactTrig{});
      }
    } else {
      run(ExactTrig{});
    }
  }

  static constexpr bool kSeveral = sizeof...(O) > 1;
  static constexpr DType dtypes[] = {dtype_of<In>..., dtype_of<Out>...};
  static constexpr InnerLoop singles[] = {loop<(kSeveral ? static_cast<int>(O) : kAll)>...};
  static constexpr ElementLoops loops{dtypes, loop<kAll>, singles, Element::kUsesTrig};
};

template <typename Element, size_t Inputs, size_t Outputs>
void run_elementwise(const Element& element, const Tensor* const (&inputs)[Inputs],
                     Tensor* const (&outputs)[Outputs]) {
  using Loops = LoopsFor<Element, typename Element::Inputs, typename Element::Outputs,
                         std::make_index_sequence<Inputs>, std::make_index_sequence<Outputs>>;
  run_loops(Loops::loops, &element, inputs, outputs);
}

}  // namespace opwright::detail
