// Converts arguments and results for every op library.
#include <climits>
#include <unordered_map>

#include "python/module.h"

namespace opwright::python {

using detail::ArgumentName;
using detail::Op;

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

// Borrowed from their modules, which are never unloaded.
std::unordered_map<const Op*, nb::handle>& functions() {
  static auto* all = new std::unordered_map<const Op*, nb::handle>;
  return *all;
}

class Bridge final : public detail::PythonBridge {
 public:
  const Tensor& tensor(ArgumentName name, nb::handle value) const override {
    if (const Tensor* tensor = as_tensor(value)) return *tensor;
    static const Tensor absent;
    if (value.is_none()) return absent;
    throw_type(name, "an opwright.Tensor", value);
  }

  TensorList tensors(ArgumentName name, nb::handle value, bool optional) const override {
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

  void read(ArgumentName name, nb::handle value, bool* result) const override {
    const std::optional<Scalar> number = as_number(value);
    if (!number || !number->is_bool()) throw_type(name, "a bool", value);
    *result = number->to<bool>();
  }

  void read(ArgumentName name, nb::handle value, int* result) const override {
    int64_t wide;
    read(name, value, &wide);
    if (wide < INT_MIN || wide > INT_MAX) {
      throw ValueError(name.function, ": ", name.argument, " must fit 32 bits, but is ", wide);
    }
    *result = static_cast<int>(wide);
  }

  void read(ArgumentName name, nb::handle value, int64_t* result) const override {
    *result = integer(name, value, "an int");
  }

  void read(ArgumentName name, nb::handle value, double* result) const override {
    Scalar number;
    read(name, value, &number);
    *result = number.to<double>();
  }

  void read(ArgumentName name, nb::handle value, std::string* result) const override {
    if (!PyUnicode_Check(value.ptr())) throw_type(name, "a str", value);
    Py_ssize_t size;
    const char* text = PyUnicode_AsUTF8AndSize(value.ptr(), &size);
    if (!text) throw nb::python_error();
    result->assign(text, size);
  }

  void read(ArgumentName name, nb::handle value, Scalar* result) const override {
    const std::optional<Scalar> number = as_number(value);
    if (!number) throw_type(name, "a number", value);
    *result = *number;
  }

  void read(ArgumentName name, nb::handle value, DType* result) const override {
    for (size_t code = 0; code < detail::kDTypeCount; ++code) {
      *result = static_cast<DType>(code);
      if (value.is(dtype_object(code))) return;
    }
    const std::string context = detail::join(name.function, ": ", name.argument);
    read(name, helper("_dtypes", "resolve")(value, context.c_str()), result);
  }

  void read(ArgumentName name, nb::handle value, Place* result) const override {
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

  void read(ArgumentName name, nb::handle value, IntArray* result) const override {
    constexpr const char* kExpected = "an int or a list of ints";
    result->clear();
    if (!is_sequence(value)) return result->push_back(integer(name, value, kExpected));
    for (const nb::handle item : nb::tuple(value))
      result->push_back(integer(name, item, kExpected));
  }

  nb::tuple items(ArgumentName name, nb::handle value) const override {
    if (!is_sequence(value)) throw_type(name, "a list or a tuple", value);
    return nb::tuple(value);
  }

  nb::object wrap(Tensor tensor) const override {
    if (!tensor) return nb::none();
    nb::object object = nb::inst_alloc(tensor_type);
    new (nb::inst_ptr<Tensor>(object)) Tensor(std::move(tensor));
    nb::inst_mark_ready(object);
    return object;
  }

  nb::object add_into(const Op& op, const nb::handle* handles) const override {
    return python::add_into(op, handles);
  }

  const char* parameter_name(const Op& op, size_t parameter) const override {
    if (parameter < op.inputs.size()) return op.inputs[parameter].name;
    parameter -= op.inputs.size();
    if (parameter < op.attributes.size()) return op.attributes[parameter].name;
    // No call can spell the last.
    return parameter == op.attributes.size() ? "needs" : has_into_keyword(op) ? "into" : "no into";
  }

  nb::object default_value(const Op& op, size_t parameter) const override {
    const char* text = default_text(op, parameter);
    return text ? helper("_call.schema", "evaluate_default")(text) : nb::object();
  }

  std::string signature(const Op& op) const override {
    std::string text;
    size_t index = 0;
    const auto add = [&](const char* name, const std::string& type) {
      const char* fallback = default_text(op, index);
      text += detail::join(index++ ? ", " : "", name, ": ", type, fallback ? " = " : "",
                           fallback ? fallback : "");
    };
    for (const detail::TensorSpec& input : op.inputs) {
      add(input.name, detail::join(input.has(detail::kList) ? "Sequence[Tensor]" : "Tensor",
                                   input.has(detail::kOptional) ? " | None" : ""));
    }
    for (const detail::AttributeSpec& each : op.attributes) add(each.name, each.python_type);
    if (op.has(detail::kGradient)) text += detail::join(index ? ", " : "", "*, needs=None");
    if (has_into_keyword(op)) text += ", into=None";
    std::string results;
    size_t count = 0;
    for (const detail::TensorSpec& output : op.outputs) {
      if (!op.returns(output)) continue;
      results +=
          detail::join(count++ ? ", " : "", output.has(detail::kList) ? "list[Tensor]" : "Tensor");
    }
    if (count > 1) results = "tuple[" + results + "]";
    return detail::join("def ", op.name, "(", text, ") -> ", results);
  }

  void remember(nb::module_& module, const Op& op) const override {
    if (!nb::hasattr(module, "_descriptors")) module.attr("_descriptors") = nb::dict();
    module.attr("_descriptors")[op.name] = nb::capsule(&op, "opwright.Op");
    module.attr(op.name) = as_op_function(module.attr(op.name));
    functions()[&op] = nb::object(module.attr(op.name));
  }

  void expect_same_runtime(void (*function)()) const override {
    if (function == detail::run_pending_setups) return;
    throw nb::import_error(
        "this library has its own copy of opwright's runtime, which would ignore no_grad and "
        "every other mode. `auditwheel repair` makes one; build the wheel with `opwright wheel`");
  }

 private:
  static int64_t integer(ArgumentName name, nb::handle value, const char* expected) {
    const std::optional<Scalar> number = as_number(value);
    if (number && !number->is_floating()) return number->to<int64_t>();
    if (number && PyLong_Check(value.ptr())) {
      throw ValueError(name.function, ": ", name.argument, " must fit 64 bits, but is ",
                       number->to<double>());
    }
    throw_type(name, expected, value);
  }

  // Optional inputs default to None, if nothing required follows them.
  static const char* default_text(const Op& op, size_t parameter) {
    const size_t inputs = op.inputs.size();
    if (parameter >= inputs + op.attributes.size()) return "None";
    if (parameter >= inputs) return op.attributes[parameter - inputs].default_value;
    const bool last =
        op.inputs[parameter].has(detail::kOptional) && default_text(op, parameter + 1);
    for (const detail::AttributeSpec& each : op.attributes) {
      if (!each.default_value) return nullptr;
    }
    return last ? "None" : nullptr;
  }
};

}  // namespace

nb::handle tensor_type;

const detail::PythonBridge& bridge() {
  static const Bridge instance;
  return instance;
}

nb::handle function_of(const Op& op) {
  const auto found = functions().find(&op);
  if (found != functions().end()) return found->second;
  throw RuntimeError(op.name, ": import its library, ", op.library, ", to trace or shard it");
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
  return nb::module_::import_(detail::join("opwright.", module).c_str()).attr(name);
}

}  // namespace opwright::python
