// Tensor.register_hook and Tensor.retain_grad.
#include "autograd/hooks.h"

#include "autograd/saved.h"
#include "python/function_watch.h"
#include "python/held_object.h"
#include "python/shutdown.h"

namespace opwright::python {
namespace {

struct PythonHook final : detail::GradientHook, HeldObject {
  explicit PythonHook(nb::handle callable) : HeldObject(callable, Cycles::collected) {}

  Tensor call(const Tensor& gradient) override {
    const nb::gil_scoped_acquire lock;
    const bool is_recorded = !(detail::thread_state().mode & detail::kNoGrad);
    // A Function's watch sees to a pass inside it.
    if (!is_recorded || detail::ReadWatch::current()) return run(gradient);
    const detail::SavedTensor before = detail::save_elements(gradient);
    HookWatch watch;
    Tensor result = run(gradient);
    if (watch.exported().empty()) return result;
    if (!result) result = gradient;
    if (detail::same_tensor(result, gradient) && !detail::has_changed(before)) return result;
    TensorList sources = watch.exported();
    sources.push_back(result);
    return unrecorded_in_hook(result, sources);
  }

  Tensor run(const Tensor& gradient) const {
    const nb::object callable = get();
    if (!callable) throw RuntimeError("a hook cannot run, as the interpreter is exiting");
    const nb::object given = bridge().wrap(gradient);
    const nb::object result = detail::impl(gradient).proxy
                                  ? call_python(helper("_call.proxy", "call_hook"), callable, given)
                                  : call_python(callable, given);
    if (result.is_none()) return {};
    if (const Tensor* tensor = as_tensor(result)) return *tensor;
    throw TypeError("a hook must return a Tensor or None, but returned ", kind_of_object(result));
  }
};

struct HookHandle {
  void remove() const {
    if (const auto alive = hook.lock()) {
      alive->removed = true;
      alive->reset();
    }
  }

  std::weak_ptr<PythonHook> hook;
};

nb::list hooks_on(const Tensor& tensor) {
  nb::list callables;
  const detail::Edge& edge = detail::impl(tensor).edge;
  if (!tensor.requires_grad()) return callables;
  for (const auto& hook : detail::hooks_of(*edge.node, edge.slot)) {
    if (const nb::object callable = static_cast<PythonHook&>(*hook).get())
      callables.append(callable);
  }
  return callables;
}

HookHandle register_hook(const Tensor& tensor, nb::handle function) {
  if (!PyCallable_Check(function.ptr())) {
    throw TypeError("register_hook: hook must be callable, but is ", kind_of_object(function));
  }
  if (detail::thread_state().mode & detail::kTracing) {
    throw NotImplementedError(
        "register_hook: a program cannot hold a hook; register it on an input of the call");
  }
  const auto hook = std::make_shared<PythonHook>(function);
  detail::add_hook(tensor, hook);
  return {hook};
}

}  // namespace

void bind_hooks(nb::module_& module) {
  using namespace nb::literals;
  nb::class_<HookHandle>(module, "HookHandle", "What Tensor.register_hook returns.")
      .def("remove", &HookHandle::remove, "Stop calling the hook.")
      .def("__enter__", [](nb::object self) { return self; })
      .def("__exit__", [](const HookHandle& self, const nb::args&) { self.remove(); });
  nb::borrow<nb::class_<Tensor>>(tensor_type)
      .def("register_hook", register_hook, "hook"_a.none(),
           "Call `hook(gradient)` in each backward pass. A Tensor that it returns replaces the "
           "gradient.")
      .def("retain_grad", detail::retain_grad,
           "Make backward() fill `.grad` of this tensor, although it is not a leaf.");
  module.def("hooks_of", hooks_on);
  nb::module_::import_("atexit").attr("register")(nb::cpp_function(HeldObject::release_all));
  collect_cycles_through_graphs();
}

}  // namespace opwright::python
