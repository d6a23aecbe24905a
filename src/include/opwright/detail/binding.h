// What generated bindings are written with.
//
// nanobind hands every binding plain handles, which are converted here. Errors can then name the
// argument, and nanobind's templates are instantiated once for each argument count, not each op.
#pragma once

#include <tuple>

#include "opwright/detail/boxed.h"
#include "opwright/detail/call.h"
#include "opwright/detail/python_bridge.h"
#include "opwright/detail/thread_state.h"

namespace opwright::detail {

// Set by connect(), in each extension module.
[[gnu::visibility("hidden")]] inline const PythonBridge* bridge = nullptr;

inline void connect() {
  const nb::object capsule = nb::module_::import_("opwright._core").attr("bridge");
  bridge = static_cast<const PythonBridge*>(nb::borrow<nb::capsule>(capsule).data());
  bridge->expect_same_runtime(run_pending_setups);
  run_pending_setups();
}

// Converts one call's arguments and results.
class Arguments {
 public:
  Arguments(const Op& op, const nb::handle* handles) : op_(op), handles_(handles) {}

  template <typename T>
  decltype(auto) get(size_t index) const {
    if constexpr (std::is_same_v<T, Tensor>) {
      return bridge->tensor({op_.name, op_.inputs[index].name}, handles_[index]);
    } else if constexpr (std::is_same_v<T, TensorList>) {
      const TensorSpec& spec = op_.inputs[index];
      return bridge->tensors({op_.name, spec.name}, handles_[index], spec.has(kOptional));
    } else {
      T value;
      const AttributeSpec& spec = op_.attributes[index - op_.inputs.size()];
      bridge->read({op_.name, spec.name}, handles_[index], &value);
      return value;
    }
  }

  // An input that was written in place comes back as the same Python object.
  nb::object result(Tensor tensor) const {
    for (size_t i = 0; op_.has(kWritesInPlace) && tensor && i < op_.inputs.size(); ++i) {
      if (!op_.inputs[i].has(kList) && TensorAccess::get(get<Tensor>(i)) == &impl(tensor)) {
        return nb::borrow(handles_[i]);
      }
    }
    return bridge->wrap(std::move(tensor));
  }

  [[gnu::noinline]] nb::object result(TensorList tensors) const {
    nb::list list;
    for (Tensor& tensor : tensors) list.append(result(std::move(tensor)));
    return std::move(list);
  }

  template <typename... Outputs>
  nb::object result(std::tuple<Outputs...> outputs) const {
    return std::apply([&](Outputs&... each) { return nb::make_tuple(result(std::move(each))...); },
                      outputs);
  }

 private:
  const Op& op_;
  const nb::handle* handles_;
  HostLockScope holds_lock_{true};
};

// The outputs of a gradient function, as far as `needs` asks for them.
class Gradients {
 public:
  [[gnu::noinline]] Gradients(const Op& op, nb::handle needs)
      : op_(op), outputs_(op.outputs.size()) {
    if (needs.is_none()) return;
    const nb::tuple flags = bridge->items(name(), needs);
    expect_length("output", flags.size(), outputs_.size());
    for (size_t i = 0; i < outputs_.size(); ++i) {
      const nb::handle flag = flags[i];
      if (op.outputs[i].has(kList) && PySequence_Check(flag.ptr())) {
        outputs_[i].members = bridge->items(name(), flag);
      } else {
        bridge->read(name(), flag, &outputs_[i].wanted);
      }
    }
  }

  [[gnu::noinline]] ~Gradients() {}

  bool wants(size_t index) const { return outputs_[index].wanted; }
  Tensor* tensor(size_t index) { return wants(index) ? &outputs_[index].tensor : nullptr; }

  [[gnu::noinline]] TensorPointers list(size_t index, size_t size) {
    Output& output = outputs_[index];
    output.list.resize(size);
    TensorPointers pointers = pointers_to(output.list);
    if (!output.members) return pointers;
    expect_length(join("member of ", op_.outputs[index].name), nb::len(output.members), size);
    for (size_t i = 0; i < size; ++i) {
      bool wanted;
      bridge->read(name(), output.members[i], &wanted);
      if (!wanted) pointers[i] = nullptr;
    }
    return pointers;
  }

  [[gnu::noinline]] nb::object result(const Arguments& arguments) {
    const auto convert = [&](size_t i) {
      return op_.outputs[i].has(kList) && wants(i)
                 ? arguments.result(std::move(outputs_[i].list))
                 : arguments.result(std::move(outputs_[i].tensor));
    };
    if (outputs_.size() == 1) return convert(0);
    nb::list results;
    for (size_t i = 0; i < outputs_.size(); ++i) results.append(convert(i));
    return nb::tuple(results);
  }

 private:
  struct Output {
    bool wanted = true;
    nb::object members;
    Tensor tensor;
    TensorList list;
  };

  ArgumentName name() const { return {op_.name, "needs"}; }

  void expect_length(const std::string& each, size_t length, size_t expected) const {
    if (length == expected) return;
    throw ValueError(op_.name, ": needs must have one entry for each ", each, ", ", expected,
                     " in all, but has ", length);
  }

  const Op& op_;
  SmallVector<Output, 3> outputs_;
};

inline auto parameter(const Op& op, size_t index) {
  const char* name = bridge->parameter_name(op, index);
  const auto argument = nb::arg(name).none();
  using WithDefault = decltype(nb::arg(name) = nb::none());
  return WithDefault(argument, bridge->default_value(op, index));
}

template <bool IsGradient, typename Function, size_t... Index>
[[gnu::noinline]] void define_with(nb::module_& module, const Op& op, Function* function,
                                   const char* doc, std::index_sequence<Index...>) {
  const std::string signature = bridge->signature(op);
  if constexpr (IsGradient) {
    module.def(op.name, function, parameter(op, Index)..., nb::kw_only(),
               parameter(op, sizeof...(Index)), parameter(op, sizeof...(Index) + 1),
               nb::sig(signature.c_str()), doc);
  } else {
    module.def(op.name, function, parameter(op, Index)..., nb::sig(signature.c_str()), doc);
  }
  bridge->remember(module, op);
}

// The conversions for one C++ signature, shared by all ops that have it.
template <typename Function>
struct Binder;

template <typename Result, typename... Params>
struct Binder<Result(Params...)> {
  using Function = Result(Params...);
  using Traits = ParameterTraits<Params...>;

  template <size_t I>
  using Plain = typename Traits::template Plain<I>;
  // A tensor is borrowed from its Python object.
  template <size_t I>
  using Held = std::conditional_t<std::is_same_v<Plain<I>, Tensor>, const Tensor&, Plain<I>>;

  template <size_t... I>
  [[gnu::noinline]] static nb::object forward(Function* function, const Op& op,
                                              const nb::handle* handles,
                                              std::index_sequence<I...>) {
    const Arguments arguments(op, handles);
    // Braces convert from left to right, so the first mistake is the one reported.
    const std::tuple<Held<I>...> values{arguments.get<Plain<I>>(I)...};
    return arguments.result(function(std::get<I>(values)...));
  }

  template <typename Sizes, size_t... I, size_t... O>
  [[gnu::noinline]] static nb::object gradient(Function* function, Sizes sizes, const Op& op,
                                               const nb::handle* handles, std::index_sequence<I...>,
                                               std::index_sequence<O...>) {
    if (!handles[sizeof...(I) + 1].is_none()) return bridge->add_into(op, handles);
    const Arguments arguments(op, handles);
    const std::tuple<Held<I>...> values{arguments.get<Plain<I>>(I)...};
    Gradients gradients(op, handles[sizeof...(I)]);
    const auto target = [&](auto type, size_t index) {
      if constexpr (std::is_pointer_v<decltype(type)>) {
        return gradients.tensor(index);
      } else if constexpr (std::is_null_pointer_v<Sizes>) {
        return type;
      } else {
        return gradients.wants(index) ? gradients.list(index, sizes(index, std::get<I>(values)...))
                                      : type;
      }
    };
    function(std::get<I>(values)..., target(Plain<sizeof...(I) + O>{}, O)...);
    return gradients.result(arguments);
  }
};

template <size_t>
using Handle = nb::handle;

// Older clangs cannot take the address of a function template that ends in this pack.
template <auto& function, const Op& op, auto sizes, size_t... I>
struct Bound {
  static nb::object call(Handle<I>... given) {
    using Signature = Binder<std::remove_reference_t<decltype(function)>>;
    using Traits = typename Signature::Traits;
    const nb::handle handles[] = {given..., nb::handle()};
    if constexpr (Traits::kOutputs == 0) {
      return Signature::forward(function, op, handles, std::index_sequence<I...>());
    } else {
      return Signature::gradient(function, sizes, op, handles,
                                 std::make_index_sequence<Traits::kArguments>(),
                                 std::make_index_sequence<Traits::kOutputs>());
    }
  }
};

template <auto& function, const Op& op, auto sizes, size_t... I>
constexpr auto bound_for(std::index_sequence<I...>) {
  return &Bound<function, op, sizes, I...>::call;
}

// Adds an eager function to the module. A gradient comes in its pointer form, with `sizes` if it
// has list outputs, and gains the keywords `needs` and `into`.
template <auto& function, const Op& op, auto sizes = nullptr>
void define(nb::module_& module, const char* doc) {
  using Traits = typename Binder<std::remove_reference_t<decltype(function)>>::Traits;
  constexpr bool is_gradient = Traits::kOutputs > 0;
  constexpr auto handles = std::make_index_sequence<Traits::kArguments + 2 * is_gradient>();
  define_with<is_gradient>(module, op, bound_for<function, op, sizes>(handles), doc,
                           std::make_index_sequence<Traits::kArguments>());
}

}  // namespace opwright::detail
