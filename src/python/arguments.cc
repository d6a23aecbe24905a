// Converts arguments and results for every op library.
#include <climits>

#include "python/module.h"
#include "python/shutdown.h"

namespace opwright::python {

namespace {

[[noreturn]] void throw_type(ArgumentName name, const char* expected, nb::handle value) {
  throw TypeError(name.function, ": ", name.argument, " must be ", expected, ", but is ",
                  kind_of_object(value));
}

bool is_sequence(nb::handle value) {
  PyObject* object = value.ptr();
  if (PyList_Check(object) || PyTuple_Check(object)) return true;
  if (!PySequence_Check(object) || PyUnicode_Check(object) || PyBytes_Check(object) ||
      as_tensor(value)) {
    return false;
  }
  if (PySequence_Size(object) >= 0) return true;
  PyErr_Clear();  // a 0-d array
  return false;
}

// The dtype objects, in the order of DType. The package keeps them alive.
nb::handle dtype_object(size_t index) {
  static nb::handle objects[detail::kDTypeCount];
  if (!objects[index]) objects[index] = nb::object(helper("_dtypes", "BY_CODE")[index]);
  return objects[index];
}

// The number or the tuple that a tensor holds. `kind` is as in a schema.
[[gnu::cold]] nb::object numbers_in(ArgumentName name, nb::handle tensor, const char* kind) {
  const std::string whole = detail::join(name.function, ": ", name.argument);
  return call_python(helper("_call.attributes", "read_tensor"), tensor, whole.c_str(), kind);
}

std::optional<Scalar> number_in(ArgumentName name, nb::handle value, const char* kind) {
  return as_tensor(value) ? as_number(numbers_in(name, value, kind)) : as_number(value);
}

int64_t integer(ArgumentName name, nb::handle value, const char* expected) {
  if (PyLong_CheckExact(value.ptr())) {
    int overflow;
    const int64_t exact = PyLong_AsLongLongAndOverflow(value.ptr(), &overflow);
    if (!overflow) return exact;
  }
  const std::optional<Scalar> number = number_in(name, value, "int");
  if (number && !number->is_floating()) return number->to<int64_t>();
  if (number && PyLong_Check(value.ptr())) {
    throw ValueError(name.function, ": ", name.argument, " must fit 64 bits, but is ",
                     number->to<double>());
  }
  throw_type(name, expected, value);
}

}  // namespace

nb::handle tensor_type;

const Tensor& Bridge::tensor(ArgumentName name, nb::handle value) const {
  if (const Tensor* tensor = as_tensor(value)) return *tensor;
  static const Tensor absent;
  if (value.is_none()) return absent;
  throw_type(name, "an opwright.Tensor", value);
}

TensorList Bridge::tensors(ArgumentName name, nb::handle value, bool optional) const {
  TensorList list;
  if (optional && value.is_none()) return list;
  if (!is_sequence(value)) throw_type(name, "a list of tensors", value);
  for (const nb::handle item : nb::tuple(value)) {
    const Tensor* tensor = as_tensor(item);
    if (!tensor) {
      throw_type({name.function, detail::join(name.argument, "[", list.size(), "]").c_str()},
                 "an opwright.Tensor", item);
    }
    list.push_back(*tensor);
  }
  return list;
}

void Bridge::read(ArgumentName name, nb::handle value, bool* result) const {
  if (PyBool_Check(value.ptr())) return void(*result = value.ptr() == Py_True);
  const std::optional<Scalar> number = number_in(name, value, "bool");
  if (!number || !number->is_bool()) throw_type(name, "a bool", value);
  *result = number->to<bool>();
}

void Bridge::read(ArgumentName name, nb::handle value, int* result) const {
  int64_t wide;
  read(name, value, &wide);
  if (wide < INT_MIN || wide > INT_MAX) {
    throw ValueError(name.function, ": ", name.argument, " must fit 32 bits, but is ", wide);
  }
  *result = static_cast<int>(wide);
}

void Bridge::read(ArgumentName name, nb::handle value, int64_t* result) const {
  *result = integer(name, value, "an int");
}

void Bridge::read(ArgumentName name, nb::handle value, double* result) const {
  Scalar number;
  read(name, value, &number);
  *result = number.to<double>();
}

void Bridge::read(ArgumentName name, nb::handle value, std::string* result) const {
  if (!PyUnicode_Check(value.ptr())) throw_type(name, "a str", value);
  Py_ssize_t size;
  const char* text = PyUnicode_AsUTF8AndSize(value.ptr(), &size);
  if (!text) throw nb::python_error();
  result->assign(text, size);
}

void Bridge::read(ArgumentName name, nb::handle value, Scalar* result) const {
  if (PyFloat_CheckExact(value.ptr())) return void(*result = PyFloat_AsDouble(value.ptr()));
  const std::optional<Scalar> number = number_in(name, value, "Scalar");
  if (!number) throw_type(name, "a number", value);
  *result = *number;
}

void Bridge::read(ArgumentName name, nb::handle value, DType* result) const {
  for (size_t code = 0; code < detail::kDTypeCount; ++code) {
    *result = static_cast<DType>(code);
    if (value.is(dtype_object(code))) return;
  }
  const std::string context = detail::join(name.function, ": ", name.argument);
  read(name, helper("_dtypes", "resolve")(value, context.c_str()), result);
}

void Bridge::read(ArgumentName name, nb::handle value, Place* result) const {
  *result = Place();
  if (value.is_none()) return;
  std::string text;
  read(name, value, &text);
  try {
    *result = Place(text);
  } catch (Error& error) {
    error.add_context(name.function);
    throw;
  }
}

void Bridge::read(ArgumentName name, nb::handle value, IntArray* result) const {
  constexpr const char* kExpected = "an int or a list of ints";
  if (as_tensor(value)) return read(name, numbers_in(name, value, "int[]"), result);
  result->clear();
  if (PyList_CheckExact(value.ptr())) {
    // Reading a member may run Python, which may change the list.
    for (Py_ssize_t i = 0; i < PyList_Size(value.ptr()); ++i) {
      result->push_back(integer(name, nb::borrow(PyList_GetItem(value.ptr(), i)), kExpected));
    }
    return;
  }
  if (PyLong_CheckExact(value.ptr()) || !is_sequence(value))
    return result->push_back(integer(name, value, kExpected));
  for (const nb::handle item : nb::tuple(value)) result->push_back(integer(name, item, kExpected));
}

template <typename T>
void Bridge::read(ArgumentName name, nb::handle value, std::vector<T>* result) const {
  if (as_tensor(value)) {
    const char* kind = std::is_same_v<T, std::string> ? "str[]" : "Scalar[]";
    return read(name, numbers_in(name, value, kind), result);
  }
  for (const nb::handle item : items(name, value)) {
    T each;
    read(name, item, &each);
    result->push_back(each);
  }
}

template void Bridge::read(ArgumentName, nb::handle, std::vector<bool>*) const;
template void Bridge::read(ArgumentName, nb::handle, std::vector<double>*) const;
template void Bridge::read(ArgumentName, nb::handle, std::vector<std::string>*) const;
template void Bridge::read(ArgumentName, nb::handle, std::vector<Scalar>*) const;

nb::tuple Bridge::items(ArgumentName name, nb::handle value) const {
  if (!is_sequence(value)) throw_type(name, "a list or a tuple", value);
  return nb::tuple(value);
}

nb::object Bridge::wrap(Tensor tensor) const {
  if (!tensor) return nb::none();
  nb::object object = nb::inst_alloc(tensor_type);
  new (nb::inst_ptr<Tensor>(object)) Tensor(std::move(tensor));
  nb::inst_mark_ready(object);
  return object;
}

Tensor* as_tensor(nb::handle value) {
  if (!value.type().is(tensor_type)) return nullptr;
  if (!nb::inst_ready(value)) throw TypeError("this Tensor was never initialised");
  return nb::inst_ptr<Tensor>(value);
}

std::optional<Scalar> as_number(nb::handle value) {
  PyObject* object = value.ptr();
  if (PyBool_Check(object)) return Scalar(object == Py_True);
  if (PyLong_Check(object)) {
    int overflow;
    const int64_t integer = PyLong_AsLongLongAndOverflow(object, &overflow);
    if (!overflow) return Scalar(integer);
    const double real = PyLong_AsDouble(object);
    if (!PyErr_Occurred()) return Scalar(real);
    PyErr_Clear();
    return Scalar(overflow * __builtin_inf());
  }
  if (PyFloat_Check(object)) return Scalar(PyFloat_AsDouble(object));
  const nb::object plain = helper("_dtypes", "plain_number")(value);
  return plain.is_none() ? std::nullopt : as_number(plain);
}

std::string kind_of_object(nb::handle value) {
  return value.is_none() ? "None" : nb::inst_name(value).c_str();
}

nb::object to_python(DType dtype) { return nb::borrow(dtype_object(static_cast<size_t>(dtype))); }

nb::object to_python(Scalar value) {
  if (value.is_floating()) return nb::float_(value.to<double>());
  if (value.is_bool()) return nb::bool_(value.to<bool>());
  return nb::int_(value.to<int64_t>());
}

nb::object helper(const char* module, const char* name) {
  const nb::str whole(detail::join("opwright.", module).c_str());
  // An import takes a microsecond even to find that it has been done.
  const nb::object imported = nb::steal(PyImport_GetModule(whole.ptr()));
  if (!imported) PyErr_Clear();
  const nb::object found = imported ? nb::getattr(imported, name, nb::handle()) : nb::object();
  return found ? found : nb::module_::import_(whole).attr(name);
}

}  // namespace opwright::python
