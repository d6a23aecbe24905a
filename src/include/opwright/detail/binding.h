// What generated bindings are written with. They are a constant table, and the only code is one
// thunk for each C++ signature, so they cost little to compile and to import.
#pragma once

#include <tuple>
#include <utility>

#include "opwright/detail/python_bridge.h"

namespace opwright::detail {

template <typename Result>
[[gnu::noinline]] void store_result(Result& result, void* const* target) {
  *static_cast<Result*>(*target) = std::move(result);
}

template <typename... Outputs>
[[gnu::noinline]] void store_result(std::tuple<Outputs...>& outputs, void* const* targets) {
  std::apply([&](Outputs&... each) { (store_result(each, targets++), ...); }, outputs);
}

template <typename Function, typename Indices = void>
struct Thunk;

template <typename Result, typename... Params>
struct Thunk<Result(Params...)> : Thunk<Result(Params...), std::index_sequence_for<Params...>> {};

template <typename Result, typename... Params, size_t... I>
struct Thunk<Result(Params...), std::index_sequence<I...>> {
  static void call(const void* address, [[maybe_unused]] const void* const* arguments,
                   [[maybe_unused]] void* const* results) {
    const auto function = *static_cast<Result (*const*)(Params...)>(address);
    if constexpr (std::is_void_v<Result>) {
      function(*static_cast<const std::decay_t<Params>*>(arguments[I])...);
    } else {
      Result result = function(*static_cast<const std::decay_t<Params>*>(arguments[I])...);
      store_result(result, results);
    }
  }
};

// A constant can point at a variable without its type, but not at a function.
template <auto& function>
static constexpr auto* kAddressOf = &function;

template <auto& function>
static constexpr Callable callable{&kAddressOf<function>,
                                   Thunk<std::remove_reference_t<decltype(function)>>::call};

inline void define(nb::module_& module, Span<Binding> bindings) {
  const nb::object capsule = nb::module_::import_("opwright._core").attr("bridge");
  const auto* bridge = static_cast<const PythonBridge*>(nb::borrow<nb::capsule>(capsule).data());
  bridge->expect_same_runtime(run_pending_setups);
  run_pending_setups();
  bridge->define(module, bindings);
}

}  // namespace opwright::detail
