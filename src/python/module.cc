// opwright._core: the runtime, as the Python package sees it.
#include "python/module.h"

#include <cmath>

#include "autograd/notes.h"
#include "core/allocator.h"
#include "core/draw_scope.h"
#include "core/processors.h"
#include "core/tensor_memory.h"
#include "opwright/autograd.h"
#include "opwright/parallel.h"
#include "opwright/random.h"
#include "python/shutdown.h"
#include "python/values.h"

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
  } catch (const detail::NonFiniteError& error) {
    PyErr_Format(helper("_call.modes", "NonFiniteError").ptr(), "%s", error.what());
  } catch (const NeedsData& error) {
    PyErr_Format(helper("_call.boxed", "NeedsData").ptr(), "%s", error.what());
  } catch (const Error& error) {
    set_if<TypeError>(error, PyExc_TypeError) || set_if<ValueError>(error, PyExc_ValueError) ||
        set_if<IndexError>(error, PyExc_IndexError) ||
        set_if<NotImplementedError>(error, PyExc_NotImplementedError) ||
        set_if<MemoryError>(error, PyExc_MemoryError) || set_if<Error>(error, PyExc_RuntimeError);
  }
}

void take_lock(void* token) {
  sleep_if_unwound([&] { PyEval_RestoreThread(static_cast<PyThreadState*>(token)); });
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
  return to_objects(std::move(gradients));
}

void warn(const char* message) {
  const nb::gil_scoped_acquire lock;
  if (PyErr_WarnEx(PyExc_RuntimeWarning, message, 1) != 0) throw nb::python_error();
}

bool owns_exception() {
  try {
    throw;
  } catch (const nb::python_error&) {
    return true;
  } catch (...) {
    return false;
  }
}

// Python never frees the frames of a daemon thread, nor the globals that they reach. nanobind
// would blame the bindings for every tensor among them.
void excuse_daemon_threads() {
  const nb::object running = nb::module_::import_("sys").attr("_current_frames")();
  // The thread that is exiting is listed only if it has a frame.
  const nb::object exiting = nb::module_::import_("_thread").attr("get_ident")();
  for (const nb::handle thread : running) {
    if (!thread.equal(exiting)) nb::set_leak_warnings(false);
  }
}

nb::list dtype_rows() {
  nb::list rows;
  for (size_t code = 1; code < detail::kDTypeCount; ++code) {
    const auto dtype = static_cast<DType>(code);
    rows.append(nb::make_tuple(name_of(dtype), size_of(dtype), is_floating(dtype)));
  }
  return rows;
}

}  // namespace

void set_python_error(const std::exception_ptr& exception) noexcept {
  try {
    translate(exception, nullptr);
  } catch (nb::python_error& error) {
    error.restore();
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
  detail::host.warn = warn;
  detail::host.owns_exception = owns_exception;
  detail::host.check_interrupt = [] {
    // A signal handler is the user's code, which must not run in the pass's mode.
    const detail::ModeGuard recording(detail::kNoGrad, false);
    if (PyErr_CheckSignals() != 0) throw nb::python_error();
  };

  bind_tensor(module);
  bind_backward(module);
  bind_checkpoint(module);
  bind_hooks(module);
  bind_function(module);
  bind_graph(module);
  bind_calls(module);
  bind_exchange(module);
  bind_framework_bridge(module);
  bind_torch_shortcut(module);
  bind_sharding(module);
  bind_replay(module);
  bind_proxies(module);
  bind_modes(module);
  bind_inspection(module);
  nb::module_::import_("atexit").attr("register")(nb::cpp_function(excuse_daemon_threads));
  module.attr("bridge") = nb::capsule(static_cast<const detail::PythonBridge*>(&bridge()));
  module.attr("DTYPES") = dtype_rows();
  module.def("grad", compute_grad);
  module.def("get_num_threads", get_num_threads, "How many threads a large kernel uses.");
  module.def("set_num_threads", set_num_threads, "n"_a,
             "Set how many threads a large kernel uses.");
  module.def("processor_quota", [] { return detail::processor_quota().value_or(INFINITY); });
  module.def("live_bytes", detail::live_bytes);
  module.def("seed", seed);
  module.def("get_rng_state", detail::process_key_state);
  module.def("set_rng_state", detail::set_process_key_state);
  module.def("meta_like", [](const Tensor& tensor) {
    return bridge().wrap(detail::allocate(tensor.meta(), Place::meta()));
  });
}
