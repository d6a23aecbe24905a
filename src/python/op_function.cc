// The type of an op's function. nanobind's own can be neither pickled nor asked for its signature.
#include <Python.h>
#include <structmember.h>

#include "python/module.h"

namespace opwright::python {
namespace {

// Python 3.10 has this, although its stable headers do not name it.
constexpr unsigned long kHasVectorcall = 1UL << 11;

struct OpFunction {
  PyObject base;
  PyObject* (*vectorcall)(PyObject* self, PyObject* const* args, size_t count, PyObject* names);
  PyObject* target;
};

PyObject* target_of(PyObject* self) { return reinterpret_cast<OpFunction*>(self)->target; }

PyObject* vectorcall(PyObject* self, PyObject* const* args, size_t count, PyObject* names) {
  return nb::detail::vectorcall(target_of(self), args, count, names);
}

PyObject* call(PyObject* self, PyObject* args, PyObject* keywords) {
  return PyObject_Call(target_of(self), args, keywords);
}

PyObject* attribute(PyObject* self, PyObject* name) {
  for (const char* each : {"__name__", "__qualname__", "__module__", "__doc__"}) {
    if (PyUnicode_CompareWithASCIIString(name, each) == 0) {
      return PyObject_GetAttr(target_of(self), name);
    }
  }
  return PyObject_GenericGetAttr(self, name);
}

PyObject* signature(PyObject* self, void*) {
  try {
    return helper("_call.schema", "signature_of")(nb::handle(self)).release().ptr();
  } catch (...) {
    set_python_error(std::current_exception());
    return nullptr;
  }
}

// A name tells pickle to find it in its module, and copy to leave it as it is.
PyObject* reduce(PyObject* self, PyObject*) { return PyObject_GetAttrString(self, "__name__"); }

PyObject* show(PyObject* self) {
  const nb::object name = nb::steal(reduce(self, nullptr));
  return name ? PyUnicode_FromFormat("<op function %S>", name.ptr()) : nullptr;
}

void deallocate(PyObject* self) {
  PyTypeObject* type = Py_TYPE(self);
  Py_DECREF(target_of(self));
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

}  // namespace

nb::object as_op_function(nb::object bound) {
  static PyTypeObject* const type = make_type();
  auto* self = reinterpret_cast<OpFunction*>(PyType_GenericAlloc(type, 0));
  if (!self) throw nb::python_error();
  self->vectorcall = vectorcall;
  self->target = bound.release().ptr();
  return nb::steal(&self->base);
}

}  // namespace opwright::python
