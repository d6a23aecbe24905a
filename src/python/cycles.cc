// Lets Python's collector free the cycles that pass through a graph.
//
// Tensors share nodes, so no one tensor can report a hook to the collector; and tracking tensors
// would slow every call. Instead each collection gets a stand-in: a piece of garbage that reports
// the references of the graphs that are garbage too. Python does the rest, with its usual order of
// weak references, finalisers and clearing.
#include <new>

#include "python/reachability.h"

namespace opwright::python {
namespace {

// Of the collection that is under way.
PyObject* stand_in = nullptr;
auto& scope = *new CollectionScope;
bool needs_search = false;

int traverse(PyObject* self, visitproc visit, void* arg) {
  Py_VISIT(Py_TYPE(self));
  Py_VISIT(self);
  if (self != stand_in) return 0;
  if (std::exchange(needs_search, false)) {
    HeldObject::unreachable().clear();
    try {
      HeldObject::unreachable() = find_unreachable_holders(scope);
    } catch (const std::bad_alloc&) {
      // Then everything counts as alive.
    }
  }
  for (const HeldObject* holder : HeldObject::unreachable()) {
    for (int i = 0; i < holder->references(); ++i) Py_VISIT(holder->peek().ptr());
  }
  return 0;
}

// Python traverses again once all finalisers have run, and one of them may have saved a tensor.
void finalize(PyObject* self) {
  if (self == stand_in) needs_search = !HeldObject::unreachable().empty();
}

int clear(PyObject* self) {
  HeldObject::Set& unreachable = HeldObject::unreachable();
  while (self == stand_in && !needs_search && !unreachable.empty()) (*unreachable.begin())->reset();
  Py_DECREF(self);
  return 0;
}

void deallocate(PyObject* self) {
  if (self == stand_in) stand_in = nullptr;
  PyTypeObject* type = Py_TYPE(self);
  PyObject_GC_UnTrack(self);
  PyObject_GC_Del(self);
  Py_DECREF(type);
}

nb::object make_stand_in_type() {
  PyType_Slot slots[] = {{Py_tp_traverse, reinterpret_cast<void*>(traverse)},
                         {Py_tp_finalize, reinterpret_cast<void*>(finalize)},
                         {Py_tp_clear, reinterpret_cast<void*>(clear)},
                         {Py_tp_dealloc, reinterpret_cast<void*>(deallocate)},
                         {0, nullptr}};
  PyType_Spec spec{"opwright._core.UnreachableGraphs", sizeof(PyObject), 0,
                   Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_GC | Py_TPFLAGS_DISALLOW_INSTANTIATION,
                   slots};
  PyObject* type = PyType_FromSpec(&spec);
  if (!type) throw nb::python_error();
  return nb::steal(type);
}

void list_objects(nb::handle get_objects) {
  if (scope.is_full()) {
    // Nearly every search would otherwise spread through a function's globals to the whole heap.
    for (const nb::handle module : nb::borrow<nb::dict>(PyImport_GetModuleDict()).values()) {
      if (PyModule_Check(module.ptr())) scope.listed.insert(PyModule_GetDict(module.ptr()));
    }
    return;
  }
  for (int generation = 0; generation <= scope.generation; ++generation) {
    for (const nb::handle object : get_objects(generation)) scope.listed.insert(object.ptr());
  }
}

void start(nb::handle type, nb::handle get_objects, int generation) {
  bool holds_any = false;
  for (int i = 0; i <= generation; ++i) holds_any |= !HeldObject::of_generation(i).empty();
  if (!holds_any) return;
  scope.generation = generation;
  list_objects(get_objects);
  // Its one reference is its own, which `clear` drops.
  stand_in = PyType_GenericAlloc(reinterpret_cast<PyTypeObject*>(type.ptr()), 0);
  if (!stand_in) throw nb::python_error();
  needs_search = true;
}

// Not a nanobind function, which would be reported as leaked: gc.callbacks outlives the modules.
// It imports nothing, as a collection may start in a frame that has no builtins.
PyObject* on_collection(PyObject* tools, PyObject* arguments) noexcept {
  try {
    const nb::tuple given = nb::borrow<nb::tuple>(arguments);
    const int generation =
        std::min(nb::cast<int>(given[1]["generation"]), HeldObject::kGenerations - 1);
    stand_in = nullptr;
    scope.listed = std::unordered_set<PyObject*>();
    HeldObject::unreachable().clear();
    if (PyUnicode_CompareWithASCIIString(nb::object(given[0]).ptr(), "start") == 0) {
      start(PyTuple_GetItem(tools, 0), PyTuple_GetItem(tools, 1), generation);
    } else {
      HeldObject::promote(generation);
    }
    Py_RETURN_NONE;
  } catch (...) {
    set_python_error(std::current_exception());
  }
  return nullptr;
}

}  // namespace

void collect_cycles_through_graphs() {
  static PyMethodDef definition{"collect_opwright_graphs", on_collection, METH_VARARGS, nullptr};
  const nb::module_ gc = nb::module_::import_("gc");
  const nb::tuple tools = nb::make_tuple(make_stand_in_type(), gc.attr("get_objects"));
  const nb::object callback = nb::steal(PyCFunction_New(&definition, tools.ptr()));
  if (!callback) throw nb::python_error();
  gc.attr("callbacks").attr("append")(callback);
}

}  // namespace opwright::python
