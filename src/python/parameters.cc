#include "python/parameters.h"

#include <cmath>

#include "python/values.h"

namespace opwright::python {
namespace {

using namespace detail;

size_t count_of(const Op& op) { return op.inputs.size() + op.attributes.size(); }

// Optional inputs default to None, if nothing required follows them.
const char* default_text(const Op& op, size_t position) {
  if (position >= count_of(op)) return "None";
  if (position >= op.inputs.size()) return op.attributes[position - op.inputs.size()].default_value;
  for (size_t i = position; i < op.inputs.size(); ++i) {
    if (!op.inputs[i].has(kOptional)) return nullptr;
  }
  for (const AttributeSpec& each : op.attributes) {
    if (!each.default_value) return nullptr;
  }
  return "None";
}

nb::object checked(PyObject* result) {
  if (!result) throw nb::python_error();
  return nb::steal(result);
}

// The generator spells a default as a literal, with `inf` and `nan`, or as one of our dtypes. This
// imports nothing, as an op's first call may come while Python shuts down.
nb::object evaluate(const char* text) {
  for (size_t code = 1; code < kDTypeCount; ++code) {
    const auto dtype = static_cast<DType>(code);
    if (text[0] == 'o' && join("opwright.", dtype) == text) return to_python(dtype);
  }
  static const nb::handle known = nb::dict().release();
  if (PyObject* const found = PyDict_GetItemString(known.ptr(), text)) return nb::borrow(found);
  const nb::dict names;
  names["inf"] = INFINITY;
  names["nan"] = NAN;
  const nb::object code = checked(Py_CompileString(text, "<default>", Py_eval_input));
  const nb::object value = checked(PyEval_EvalCode(code.ptr(), names.ptr(), names.ptr()));
  known[text] = value;
  return value;
}

}  // namespace

Parameters::Parameters(const Binding& binding)
    : op_(*binding.op),
      leniency_(binding.leniency),
      parameters_(count_of(op_) + 2 * op_.has(kGradient)),
      complete_count_(op_.has(kGradient) ? SIZE_MAX : count_of(op_)),
      all_axes_(leniency_.switch_for_all < 0 ? nb::object(nb::tuple()) : nb::int_(0)) {
  size_t position = 0;
  const auto add = [&](const char* name) -> Parameter& {
    Parameter& parameter = parameters_[position];
    if (name) parameter.name = checked(PyUnicode_InternFromString(name));
    if (const char* text = default_text(op_, position++)) parameter.fallback = evaluate(text);
    return parameter;
  };
  for (const TensorSpec& input : op_.inputs) add(input.name);
  for (const AttributeSpec& spec : op_.attributes) {
    Parameter& parameter = add(spec.name);
    if (!parameter.fallback) continue;
    parameter.address =
        read_attribute({op_.name, spec.name}, spec.kind, parameter.fallback, &parameter.converted);
  }
  if (!op_.has(kGradient)) return;
  add("needs");
  add(has_into_keyword(op_) ? "into" : nullptr);
}

PyObject* const* Parameters::complete(PyObject* const* given, size_t positional, PyObject* keywords,
                                      ArgumentBuffer* buffer) const {
  if (positional > count_of(op_)) {
    refuse(join("it takes at most ", count_of(op_), " by position, but was given ", positional));
  }
  const size_t size = parameters_.size();
  buffer->reserve(size);
  PyObject** const values = buffer->data();
  for (size_t i = 0; i < size; ++i) values[i] = i < positional ? given[i] : nullptr;
  for (Py_ssize_t i = 0, count = keywords ? PyTuple_Size(keywords) : 0; i < count; ++i) {
    const size_t position = position_of(PyTuple_GetItem(keywords, i));
    if (values[position]) refuse(position, " was given twice");
    values[position] = given[positional + i];
  }
  for (size_t i = positional; i < size; ++i) {
    if (!values[i]) values[i] = parameters_[i].fallback.ptr();
    if (!values[i]) refuse(i, " is missing");
  }
  if (leniency_.axes >= 0 && values[leniency_.axes] == Py_None) {
    values[leniency_.axes] = all_axes_.ptr();
    if (leniency_.switch_for_all >= 0) values[leniency_.switch_for_all] = Py_True;
  }
  return values;
}

size_t Parameters::position_of(nb::handle keyword) const {
  // A keyword that is written in the source is interned.
  for (size_t i = 0; i < parameters_.size(); ++i) {
    if (keyword.is(parameters_[i].name)) return i;
  }
  for (size_t i = 0; i < parameters_.size(); ++i) {
    if (parameters_[i].name && keyword.equal(parameters_[i].name)) return i;
  }
  for (const char* alias : leniency_.aliases) {
    if (alias && PyUnicode_CompareWithASCIIString(keyword.ptr(), alias) == 0) {
      return leniency_.aliased;
    }
  }
  refuse(join("none is named ", nb::repr(keyword).c_str()));
}

void Parameters::refuse(size_t position, const char* fault) const {
  refuse(join(nb::str(parameters_[position].name).c_str(), fault));
}

void Parameters::refuse(const std::string& fault) const {
  throw TypeError(op_.name, ": the arguments do not fit, as ", fault, ". It is\n    ",
                  signature_of({&op_, {}, "", leniency_}));
}

std::string signature_of(const Binding& binding) {
  const Op& op = *binding.op;
  std::string text;
  int position = 0;
  const auto add = [&](const char* name, const std::string& type) {
    const char* fallback = default_text(op, position);
    const bool takes_number = position < 64 && (binding.leniency.numbers >> position) & 1;
    text += join(position ? ", " : "", name, ": ", takes_number ? "float | " : "", type,
                 position == binding.leniency.axes ? " | None" : "", fallback ? " = " : "",
                 fallback ? fallback : "");
    ++position;
  };
  for (const TensorSpec& input : op.inputs) {
    add(input.name, join(input.has(kList) ? "Sequence[Tensor]" : "Tensor",
                         input.has(kOptional) ? " | None" : ""));
  }
  for (const AttributeSpec& each : op.attributes) add(each.name, each.python_type);
  if (op.has(kGradient)) text += join(position ? ", " : "", "*, needs=None");
  if (has_into_keyword(op)) text += ", into=None";
  std::string results;
  size_t count = 0;
  for (const TensorSpec& output : op.outputs) {
    if (!op.returns(output)) continue;
    results += join(count++ ? ", " : "", output.has(kList) ? "list[Tensor]" : "Tensor");
  }
  return join(op.name, "(", text, ") -> ", count > 1 ? "tuple[" + results + "]" : results);
}

}  // namespace opwright::python
