// Calls an eager function with a list of values, for callers that know it only by its descriptor.
#pragma once

#include <tuple>

#include "opwright/context.h"
#include "opwright/detail/direct_call.h"
#include "opwright/detail/op.h"

namespace opwright::detail {

inline std::vector<TensorList> box_result(TensorArgument output) { return box({output}); }

template <typename... Outputs>
std::vector<TensorList> box_result(const std::tuple<Outputs...>& outputs) {
  return std::apply([](const Outputs&... each) { return box({each...}); }, outputs);
}

template <typename Result, typename... Params, size_t... I>
[[gnu::cold]] std::vector<TensorList> unbox_and_call(Result (*function)(Params...),
                                                     [[maybe_unused]] const Value* arguments,
                                                     std::index_sequence<I...>) {
  if constexpr (std::is_void_v<Result>) {
    // A boxed call repeats one that was checked or was autograd's.
    const AutogradCall on_trust;
    function(arguments[I].as<std::decay_t<Params>>()...);
    return {};
  } else {
    return box_result(function(arguments[I].as<std::decay_t<Params>>()...));
  }
}

template <typename Result, typename... Params>
constexpr auto indices_of(Result (*)(Params...)) {
  return std::index_sequence_for<Params...>();
}

template <auto function>
std::vector<TensorList> boxed(const Value* arguments) {
  return unbox_and_call(function, arguments, indices_of(function));
}

template <size_t... Positions, typename... Params>
void unbox_for_kernel(void (*kernel)(const Context&, Params...), const Value* arguments) {
  kernel(Context(), arguments[Positions].as<std::decay_t<Params>>()...);
}

// `Positions` says where each of the kernel's parameters is among the arguments.
template <auto& kernel, size_t... Positions>
void boxed_kernel(DType dtype, const Value* arguments) {
  unbox_for_kernel<Positions...>(kernel.get(Place::cpu(), dtype), arguments);
}

}  // namespace opwright::detail
