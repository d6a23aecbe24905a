// The usual eager call under torch, with next to no Python. It only carries out the plans that
// opwright/torch/_shortcut.py has made, and gives None for any call that is not usual.
#include <memory>
#include <string>

#include "opwright/detail/direct_call.h"
#include "python/lending.h"

namespace opwright::python {
namespace {

using namespace detail;
using Objects = SmallVector<nb::object, 8>;
// -1 stands for None.
using Positions = std::vector<int>;

Positions positions_from(nb::handle given) {
  Positions positions;
  for (const nb::handle each : given)
    positions.push_back(each.is_none() ? -1 : nb::cast<int>(each));
  return positions;
}

nb::object checked(PyObject* result) {
  if (!result) throw nb::python_error();
  return nb::steal(result);
}

// Python finds an attribute faster by a name that is interned.
struct Names {
  static nb::handle of(const char* text) {
    return checked(PyUnicode_InternFromString(text)).release();
  }

  const nb::handle is_neg = of("is_neg"), storage_offset = of("storage_offset"),
                   requires_grad = of("requires_grad"), shape = of("shape"), dtype = of("dtype"),
                   to_save = of("to_save"), materialize_grads = of("materialize_grads"),
                   planned = of("planned");
};

nb::object tuple_of(const Objects& items) {
  nb::object tuple = checked(PyTuple_New(items.size()));
  for (size_t i = 0; i < items.size(); ++i)
    PyTuple_SetItem(tuple.ptr(), i, items[i].inc_ref().ptr());
  return tuple;
}

// What `Settings` in _shortcut.py holds, and keeps alive.
struct Torch {
  explicit Torch(nb::handle settings)
      : api(exchange_api(settings.attr("exchange"))),
        makers(nb::object(settings.attr("makers"))),
        is_recording(nb::object(settings.attr("is_recording"))),
        draw_seed(nb::object(settings.attr("draw_seed"))),
        doubtful_address(nb::cast<uint64_t>(settings.attr("doubtful_address"))) {
    for (const nb::handle each : settings.attr("types")) types.push_back(each);
    for (const nb::handle each : settings.attr("questions")) questions.push_back(each);
    for (const nb::handle each : settings.attr("variables")) {
      variables.push_back({nb::object(each[0]), nb::object(each[1]), nb::object(each[2])});
    }
  }

  static bool says(nb::handle question) {
    return PyObject_IsTrue(checked(PyObject_CallNoArgs(question.ptr())).ptr());
  }

  // Whether no mode of torch's is on.
  bool is_quiet(bool in_backward) const {
    const auto is_changed = [](const Variable& each) {
      return PyDict_GetItem(each.module.ptr(), each.name.ptr()) != each.value.ptr();
    };
    return std::none_of(questions.begin(), in_backward ? questions.begin() + 1 : questions.end(),
                        says) &&
           std::none_of(variables.begin(), variables.end(), is_changed);
  }

  // The number of its elements, if they are simply in the CPU's memory. Else -1.
  int64_t count_if_usual(nb::handle tensor) const {
    if (!api.glance || !(tensor.type().is(types[0]) || tensor.type().is(types[1]))) return -1;
    nb::dlpack::dltensor seen;
    if (api.glance(tensor.ptr(), &seen) != 0) return PyErr_Clear(), -1;
    if (seen.device.device_type != nb::device::cpu::value || !is_known(seen.dtype)) return -1;
    const int64_t count = numel_of(Shape(seen.shape, seen.shape + seen.ndim));
    // A tensor with no memory has its offset for an address.
    const uint64_t address = reinterpret_cast<uintptr_t>(seen.data) + seen.byte_offset;
    if (address < doubtful_address &&
        address ==
            nb::cast<uint64_t>(tensor.attr(names.storage_offset)()) * (seen.dtype.bits / 8)) {
      return -1;
    }
    return tensor.attr(names.is_neg)().ptr() == Py_True ? -1 : count;
  }

  static bool is_known(nb::dlpack::dtype dtype) {
    for (size_t code = kDTypeCount; code-- > 1;) {
      if (to_dlpack(static_cast<DType>(code)) == dtype) return true;
    }
    return false;
  }

  struct Variable {
    nb::handle module;
    nb::handle name;
    nb::handle value;
  };

  const ExchangeApi& api;
  const nb::handle makers;
  const nb::handle is_recording;
  const nb::handle draw_seed;
  const uint64_t doubtful_address;
  const Names names;
  std::vector<nb::handle> types;
  std::vector<nb::handle> questions;
  std::vector<Variable> variables;
};

const Torch* torch = nullptr;

// A `Call` of _interop/call.py that has no lists.
class Prepared {
 public:
  explicit Prepared(nb::handle call)
      : op_(*static_cast<const Op*>(nb::cast<nb::capsule>(call[0]).data("opwright.Op"))),
        inputs_(positions_from(call[1])),
        needs_(positions_from(call[3])) {
    for (const nb::handle value : call[2]) {
      const AttributeSpec& spec = op_.attributes[attributes_.size()];
      attributes_.push_back(attribute_from_python({op_.name, spec.name}, spec.kind, value));
    }
  }

  bool is_formula() const { return op_.has(kFormula); }

  // One entry for each output, which may be None.
  Objects run(const Objects& tensors, nb::object* seed) const {
    OwnedOutputs owned(torch->api, torch->makers);
    SmallVector<Tensor, 4> outputs = compute(tensors, seed);
    Objects results;
    for (Tensor& each : outputs)
      results.push_back(each ? owned.owner_of(dense(std::move(each))) : nb::none());
    return results;
  }

 private:
  SmallVector<Tensor, 4> compute(const Objects& tensors, nb::object* seed) const {
    SmallVector<Tensor, 8> inputs;
    for (const int at : inputs_)
      inputs.push_back(at < 0 ? Tensor() : borrow(torch->api, tensors[at], true));
    SmallVector<TensorArgument, 8> given;
    for (const Tensor& each : inputs) given.push_back(each);
    SmallVector<Tensor, 4> outputs(needs_.size());
    SmallVector<Tensor*, 4> targets;
    for (size_t i = 0; i < needs_.size(); ++i) targets.push_back(needs_[i] ? &outputs[i] : nullptr);
    BoxedArguments values = box_arguments(op_, {given.data(), given.size()}, attributes_, {});
    for (Tensor* const& each : targets) values.push_back(Value(each));
    const SeededDraws draws(seed);
    const ModeGuard keeps_dtypes(kAutocast, false);
    const HostLockScope holds_lock(true);
    const AutogradCall on_trust(op_.has(kGradient));
    for (TensorList& each : op_.boxed(values.data())) outputs.push_back(std::move(each[0]));
    return outputs;
  }

  const Op& op_;
  const Positions inputs_;
  const Positions needs_;
  std::vector<Attribute> attributes_;
};

// The fields of `_Plan` and `_Step` in _shortcut.py.
struct Plan {
  explicit Plan(nb::handle given)
      : call(given.attr("call")),
        returned(positions_from(given.attr("returned"))),
        saved(positions_from(given.attr("saved"))),
        shaped(positions_from(given.attr("shaped"))) {
    const nb::object step = given.attr("step");
    if (step.is_none()) return;
    gradient.emplace(step.attr("call"));
    arrives = positions_from(step.attr("arrives"));
    picks = positions_from(step.attr("picks"));
    targets = positions_from(step.attr("targets"));
  }

  // An entry of `Shortcut.plans` has the capsule, the function that records, and the route.
  static const Plan& in(nb::handle entry) {
    PyObject* const capsule = PyTuple_GetItem(entry.ptr(), 0);
    const void* plan = capsule ? PyCapsule_GetPointer(capsule, kName) : nullptr;
    if (!plan) throw nb::python_error();
    return *static_cast<const Plan*>(plan);
  }

  static constexpr const char* kName = "opwright.Plan";

  Prepared call;
  Positions returned, saved, shaped;
  std::optional<Prepared> gradient;
  Positions arrives, picks, targets;
};

// That of the call which torch is about to hand to `record_planned`.
thread_local PyObject* pending_entry = nullptr;

template <typename T>
bool add_bytes(char kind, const T& value, std::string* key) {
  (*key += kind).append(reinterpret_cast<const char*>(&value), sizeof value);
  return true;
}

// Returns false for anything but Python's own numbers and strings, and lists of those.
bool add_attribute(nb::handle value, std::string* key, bool may_nest = true) {
  PyObject* const object = value.ptr();
  if (PyFloat_CheckExact(object)) return add_bytes('f', PyFloat_AsDouble(object), key);
  if (PyBool_Check(object) || value.is_none()) return add_bytes('o', object, key);
  if (PyLong_CheckExact(object)) {
    int overflow;
    return add_bytes('i', PyLong_AsLongLongAndOverflow(object, &overflow), key) && !overflow;
  }
  if (PyUnicode_CheckExact(object)) {
    Py_ssize_t size;
    const char* text = PyUnicode_AsUTF8AndSize(object, &size);
    if (!text) return PyErr_Clear(), false;
    return add_bytes('s', size, key), key->append(text, size), true;
  }
  if (!may_nest || !(PyTuple_CheckExact(object) || PyList_CheckExact(object))) return false;
  add_bytes('l', nb::len(value), key);
  for (const nb::handle member : value) {
    if (!add_attribute(member, key, false)) return false;
  }
  return true;
}

nb::object selected(const Objects& results, const Positions& returned) {
  if (returned.size() == 1) return results[returned[0]];
  Objects chosen;
  for (const int at : returned) chosen.push_back(results[at]);
  return tuple_of(chosen);
}

// Gives the op's result, or None, or the key that `plans` has no entry for yet.
nb::object run_planned(nb::dict plans, nb::tuple inputs, nb::tuple attributes) {
  if (!torch || !torch->is_quiet(false)) return nb::none();
  const bool is_recording = Torch::says(torch->is_recording);
  std::string key;
  Objects tensors;
  for (const nb::handle input : inputs) {
    if (input.is_none()) {
      key += '-';
      continue;
    }
    if (torch->count_if_usual(input) < 0) return nb::none();
    tensors.push_back(nb::borrow(input));
    key += is_recording && input.attr(torch->names.requires_grad).ptr() == Py_True ? 'g' : 't';
  }
  for (const nb::handle attribute : attributes) {
    if (!add_attribute(attribute, &key)) return nb::none();
  }
  const nb::object name = checked(PyBytes_FromStringAndSize(key.data(), key.size()));
  const nb::object entry = nb::borrow(PyDict_GetItem(plans.ptr(), name.ptr()));
  if (!entry) return name;
  const Plan& plan = Plan::in(entry);
  PyObject* const record = PyTuple_GetItem(entry.ptr(), 1);
  if (record == Py_None) {
    nb::object seed = nb::borrow(torch->draw_seed);
    return selected(plan.call.run(tensors, &seed), plan.returned);
  }
  const nb::object arguments = tuple_of(tensors);
  pending_entry = entry.ptr();
  PyObject* const recorded = PyObject_CallObject(record, arguments.ptr());
  pending_entry = nullptr;
  nb::object outputs = checked(recorded);
  if (!PyTuple_Check(outputs.ptr())) return outputs;
  Objects results;
  for (const nb::handle each : outputs) results.push_back(nb::borrow(each));
  return selected(results, plan.returned);
}

// The forward of a torch.autograd.Function, which gives every output.
nb::object record_planned(PyObject* const* arguments, Py_ssize_t count) {
  if (!pending_entry || !count) throw RuntimeError("a node's forward cannot be run again");
  const nb::handle context = arguments[0], entry = std::exchange(pending_entry, nullptr);
  const Plan& plan = Plan::in(entry);
  const Names& names = torch->names;
  Objects known, saved;
  for (Py_ssize_t i = 1; i < count; ++i) known.push_back(nb::borrow(arguments[i]));
  nb::object seed = nb::borrow(torch->draw_seed);
  const Objects results = plan.call.run(known, &seed);
  known.append(results.begin(), results.end());
  for (const int at : plan.saved) saved.push_back(known[at]);
  Objects kept{nb::borrow(entry), seed};
  for (const int at : plan.shaped) {
    kept.push_back(nb::make_tuple(known[at].attr(names.shape), known[at].attr(names.dtype)));
  }
  context.attr(names.to_save) = tuple_of(saved);
  context.attr(names.materialize_grads) = nb::handle(Py_False);
  context.attr(names.planned) = tuple_of(kept);
  return results.size() == 1 ? results[0] : tuple_of(results);
}

PyObject* record_or_raise(PyObject*, PyObject* const* arguments, Py_ssize_t count) noexcept {
  try {
    return record_planned(arguments, count).release().ptr();
  } catch (...) {
    set_python_error(std::current_exception());
    return nullptr;
  }
}

// Its backward. Unless `wants_all`, it gives every gradient only where that is cheaper than asking
// torch which are wanted.
nb::object pull_planned(nb::tuple planned, nb::tuple saved, nb::tuple incoming, bool wants_all) {
  constexpr int64_t kFewElements = 1 << 14;
  const Plan& plan = Plan::in(planned[0]);
  if (!torch || !plan.gradient || Torch::says(torch->is_recording) || !torch->is_quiet(true))
    return nb::none();
  if (incoming.size() != plan.arrives.size() || saved.size() != plan.saved.size()) {
    throw TypeError("a node takes one gradient for each of its outputs");
  }
  for (size_t i = 0; i < plan.arrives.size(); ++i) {
    if (incoming[i].is_none() == bool(plan.arrives[i])) return nb::none();
  }
  const auto is_wanted = [](int target) { return target >= 0; };
  wants_all |= std::count_if(plan.targets.begin(), plan.targets.end(), is_wanted) == 1;
  Objects tensors;
  const int first_gradient = saved.size();
  for (const int pick : plan.picks) {
    tensors.push_back(pick < first_gradient ? saved[pick] : incoming[pick - first_gradient]);
    const int64_t count = torch->count_if_usual(tensors.back());
    const bool is_cheap = plan.gradient->is_formula() && count < kFewElements;
    if (count < 0 || !(wants_all || is_cheap)) return nb::none();
  }
  nb::object seed = planned[1];
  const Objects found = plan.gradient->run(tensors, &seed);
  Objects gradients;
  for (const int target : plan.targets)
    gradients.push_back(target < 0 ? nb::none() : found[target]);
  return tuple_of(gradients);
}

}  // namespace

void bind_torch_shortcut(nb::module_& module) {
  module.def("set_up_torch", [](nb::handle settings) { torch = new Torch(settings); });
  module.def("prepare_plan", [](nb::handle plan) {
    return nb::capsule(new Plan(plan), Plan::kName,
                       [](void* dead) noexcept { delete static_cast<Plan*>(dead); });
  });
  module.def("run_planned", run_planned);
  module.def("pull_planned", pull_planned);
  static PyMethodDef record{"record_planned",
                            reinterpret_cast<PyCFunction>(reinterpret_cast<void*>(record_or_raise)),
                            METH_FASTCALL};
  module.attr(record.ml_name) = checked(PyCFunction_New(&record, nullptr));
}

}  // namespace opwright::python
