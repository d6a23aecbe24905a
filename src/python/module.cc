// opwright._core: the runtime, as the Python package sees it.
#include <unistd.h>

#include "core/tensor_internals.h"
#include "opwright/autograd.h"
#include "opwright/parallel.h"
#include "opwright/random.h"
#include "python/core.h"

namespace opwright::python {
namespace {

template <typename Kind>
bool set_if(const Error& error, PyObject* type) {
  if (!dynamic_cast<const Kind*>(&error)) return false;
  PyErr_Format(type, "%s", error.what());
  return true;
}

void translate(const std::exception_ptr& exception, void*) {
  try {
    std::rethrow_exception(exception);
  } catch (const Error& error) {
    set_if<TypeError>(error, PyExc_TypeError) || set_if<ValueError>(error, PyExc_ValueError) ||
        set_if<IndexError>(error, PyExc_IndexError) ||
        set_if<NotImplementedError>(error, PyExc_NotImplementedError) ||
        set_if<MemoryError>(error, PyExc_MemoryError) || set_if<Error>(error, PyExc_RuntimeError);
  }
}

// While Python shuts down, it ends a daemon thread that asks for the lock by unwinding it, which
// would abort the process here. Such a thread sleeps instead.
void take_lock(void* token) {
  struct SleepIfUnwound {
    bool unwound = true;
    ~SleepIfUnwound() {
      while (unwound) pause();
    }
  } guard;
  PyEval_RestoreThread(static_cast<PyThreadState*>(token));
  guard.unwound = false;
}

nb::tuple compute_grad(nb::handle outputs, nb::handle inputs, nb::handle seeds, bool create_graph,
                       bool retain_graph, bool allow_unused) {
  const detail::HostLockScope holds_lock(true);
  TensorList given;
  for (const nb::handle seed : seeds)
    given.push_back(bridge().tensor({"grad", "grad_outputs"}, seed));
  TensorList gradients = grad(bridge().tensors({"grad", "outputs"}, outputs, false),
                              bridge().tensors({"grad", "inputs"}, inputs, false), given,
                              {create_graph, retain_graph, allow_unused});
  nb::list results;
  for (Tensor& gradient : gradients) results.append(bridge().wrap(std::move(gradient)));
  return nb::tuple(results);
}

// Returns whether the mode was on.
bool swap_mode(uint32_t mode, bool on) {
  uint32_t& word = detail::thread_state().mode;
  return std::exchange(word, on ? word | mode : word & ~mode) & mode;
}

}  // namespace

void set_python_error(const std::exception_ptr& exception) noexcept {
  try {
    translate(exception, nullptr);
  } catch (const std::bad_alloc&) {
    PyErr_NoMemory();
  } catch (const std::exception& error) {
    PyErr_Format(PyExc_RuntimeError, "%s", error.what());
  }
}

}  // namespace opwright::python

NB_MODULE(_core, module) {
  using namespace opwright;
  using namespace opwright::python;
  using namespace nb::literals;

  nb::register_exception_translator(translate);
  detail::host.unlock = []() -> void* { return PyEval_SaveThread(); };
  detail::host.lock = take_lock;
  detail::host.check_interrupt = [] {
    // A signal handler is the user's code, which must not run in the pass's mode.
    const detail::ModeGuard recording(detail::kNoGrad, false);
    if (PyErr_CheckSignals() != 0) throw nb::python_error();
  };

  bind_tensor(module);
  bind_exchange(module);
  module.attr("bridge") = nb::capsule(&bridge());
  module.attr("NO_GRAD") = static_cast<uint32_t>(detail::kNoGrad);
  module.attr("COMPOSITE_GRADIENTS") = static_cast<uint32_t>(detail::kCompositeGradients);
  module.def("swap_mode", swap_mode);
  module.def("grad", compute_grad);
  module.def("get_num_threads", get_num_threads, "How many threads a large kernel uses.");
  module.def("set_num_threads", set_num_threads, "n"_a,
             "Set how many threads a large kernel uses.");
  module.def("seed", seed);
  module.def("describe", [](const nb::capsule& descriptor) {
    return describe(*static_cast<const detail::Op*>(descriptor.data("opwright.Op")));
  });
  module.def("meta_like", [](const Tensor& tensor) {
    return bridge().wrap(detail::allocate(tensor.meta(), Place::meta()));
  });
}
