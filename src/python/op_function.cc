// The type of an op's function. Importing a library only allocates these; each works out its
// parameters on its first call, and its docstring when that is asked for.
#include "python/op_function.h"

#include <structmember.h>

#include <memory>
#include <unordered_map>

#include "python/op_call.h"

namespace opwright::python {
namespace {

using namespace detail;

// Python 3.10 has these, although its stable headers do not name them.
constexpr unsigned long kHasVectorcall = 1UL << 11;
constexpr size_t kMayUseSlotBefore = size_t{1} << (8 * sizeof(size_t) - 1);

struct OpFunction {
  PyObject base;
  PyObject* (*vectorcall)(PyObject* self, PyObject* const* args, size_t count, PyObject* names);
  const Binding* binding;
  PyObject* name;
  PyObject* module;
  const Parameters* parameters;
};

OpFunction& fields_of(nb::handle self) { return *reinterpret_cast<OpFunction*>(self.ptr()); }

// Borrowed from their modules, which are never unloaded.
std::unordered_map<const Op*, nb::handle>& functions() {
  static auto* all = new std::unordered_map<const Op*, nb::handle>;
  return *all;
}

// Slots are C functions, so a C++ exception must become Python's here.
template <typename Body>
PyObject* guarded(const Body& body) noexcept {
  try {
    return body().release().ptr();
  } catch (...) {
    set_python_error(std::current_exception());
    return nullptr;
  }
}

PyObject* vectorcall(PyObject* self, PyObject* const* args, size_t count, PyObject* names) {
  return guarded([&] {
    const Binding& binding = *fields_of(self).binding;
    const Parameters* known = fields_of(self).parameters;
    const Parameters& parameters = known ? *known : parameters_of(self);
    ArgumentBuffer buffer;
    PyObject* const* arguments = parameters.match(args, count & ~kMayUseSlotBefore, names, &buffer);
    try {
      return call_op(binding, parameters, arguments);
    } catch (const std::logic_error&) {
      rethrow_from(*binding.op);
    }
  });
}

PyObject* call(PyObject* self, PyObject* args, PyObject* keywords) {
  return guarded([&] {
    std::vector<PyObject*> values;
    for (const nb::handle each : nb::borrow<nb::tuple>(args)) values.push_back(each.ptr());
    const size_t positional = values.size();
    nb::list names;
    for (const auto [name, value] : keywords ? nb::borrow<nb::dict>(keywords) : nb::dict()) {
      if (!PyUnicode_Check(name.ptr())) throw TypeError("keywords must be strings");
      names.append(name);
      values.push_back(value.ptr());
    }
    return nb::steal(vectorcall(self, values.data(), positional, nb::tuple(names).ptr()));
  });
}

PyObject* attribute(PyObject* self, PyObject* name) {
  const OpFunction& function = fields_of(self);
  const auto is = [&](const char* text) {
    return PyUnicode_CompareWithASCIIString(name, text) == 0;
  };
  if (is("__name__") || is("__qualname__")) return Py_NewRef(function.name);
  if (is("__module__")) return Py_NewRef(function.module);
  if (!is("__doc__")) return PyObject_GenericGetAttr(self, name);
  return guarded([&] {
    const Binding& binding = *function.binding;
    return nb::str(join(signature_of(binding), *binding.doc ? "\n\n" : "", binding.doc).c_str());
  });
}

PyObject* signature(PyObject* self, void*) {
  return guarded([&] { return helper("_call.schema", "signature_of")(nb::handle(self)); });
}

// A name tells pickle to find it in its module, and copy to leave it as it is.
PyObject* reduce(PyObject* self, PyObject*) { return Py_NewRef(fields_of(self).name); }

PyObject* show(PyObject* self) {
  return PyUnicode_FromFormat("<op function %S>", fields_of(self).name);
}

void deallocate(PyObject* self) {
  PyTypeObject* type = Py_TYPE(self);
  Py_XDECREF(fields_of(self).name);
  Py_XDECREF(fields_of(self).module);
  delete fields_of(self).parameters;
  PyObject_Free(self);
  Py_DECREF(type);
}

PyTypeObject* make_type() {
  static PyMemberDef members[] = {
      {"__vectorcalloffset__", T_PYSSIZET, offsetof(OpFunction, vectorcall), READONLY}, {}};
  static PyMethodDef methods[] = {{"__reduce__", reduce, METH_NOARGS}, {}};
  static PyGetSetDef properties[] = {{"__signature__", signature}, {}};
  PyType_Slot slots[] = {{Py_tp_call, reinterpret_cast<void*>(call)},
                         {Py_tp_getattro, reinterpret_cast<void*>(attribute)},
                         {Py_tp_repr, reinterpret_cast<void*>(show)},
                         {Py_tp_dealloc, reinterpret_cast<void*>(deallocate)},
                         {Py_tp_members, members},
                         {Py_tp_methods, methods},
                         {Py_tp_getset, properties},
                         {0, nullptr}};
  PyType_Spec spec{"opwright._core.OpFunction", sizeof(OpFunction), 0,
                   Py_TPFLAGS_DEFAULT | Py_TPFLAGS_DISALLOW_INSTANTIATION |
                       Py_TPFLAGS_IMMUTABLETYPE | kHasVectorcall,
                   slots};
  PyObject* type = PyType_FromSpec(&spec);
  if (!type) throw nb::python_error();
  return reinterpret_cast<PyTypeObject*>(type);
}

PyTypeObject* function_type() {
  static PyTypeObject* const type = make_type();
  return type;
}

}  // namespace

void Bridge::define(nb::module_& module, Span<Binding> bindings) const {
  const nb::object module_name = module.attr("__name__");
  functions().reserve(functions().size() + bindings.size());
  for (const Binding& binding : bindings) {
    const nb::object self = nb::steal(PyType_GenericAlloc(function_type(), 0));
    if (!self) throw nb::python_error();
    OpFunction& function = fields_of(self);
    function.vectorcall = vectorcall;
    function.binding = &binding;
    function.module = module_name.inc_ref().ptr();
    function.name = PyUnicode_InternFromString(binding.op->name);
    if (!function.name) throw nb::python_error();
    nb::setattr(module, function.name, self);
    functions()[binding.op] = self;
  }
}

void Bridge::expect_same_runtime(void (*function)()) const {
  if (function == run_pending_setups) return;
  throw nb::import_error(
      "this library has its own copy of opwright's runtime, which would ignore no_grad and "
      "every other mode. `auditwheel repair` makes one; build the wheel with `opwright wheel`");
}

nb::handle function_of(const Op& op) {
  const auto found = functions().find(&op);
  if (found != functions().end()) return found->second;
  throw RuntimeError(op.name, ": import its library, ", op.library, ", to trace or shard it");
}

const Binding* binding_of(nb::handle function) {
  return Py_TYPE(function.ptr()) == function_type() ? fields_of(function).binding : nullptr;
}

const Parameters& parameters_of(nb::handle self) {
  OpFunction& function = fields_of(self);
  if (!function.parameters) {
    // This runs Python, so another thread may finish first.
    auto made = std::make_unique<Parameters>(*function.binding);
    if (!function.parameters) function.parameters = made.release();
  }
  return *function.parameters;
}

}  // namespace opwright::python
