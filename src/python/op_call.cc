// One call of an op's function, from Python's values to Python's results.
#include "python/op_call.h"

#include <algorithm>

#include "opwright/detail/call.h"
#include "python/shutdown.h"
#include "python/values.h"

namespace opwright::python {
namespace {

using namespace detail;

struct Output {
  // Without this, a new one would first be filled with zeros.
  Output() {}

  bool wanted = true;
  // For a gradient's list: what `needs` says of each member, if it does.
  nb::object members;
  Tensor tensor;
  TensorList list;
  // What a gradient function is given for it.
  Tensor* pointer = nullptr;
  TensorPointers pointers;
};

using Outputs = SmallVector<Output, 4>;

class OpCall {
 public:
  OpCall(const Binding& binding, PyObject* const* given)
      : binding_(binding), op_(*binding.op), given_(given) {
    addresses_.reserve(op_.inputs.size() + op_.attributes.size() + op_.outputs.size());
    next_ = addresses_.data();
  }

  // Returns false if a number stands for a tensor.
  bool read_inputs() {
    for (size_t i = 0; i < op_.inputs.size(); ++i) {
      const TensorSpec& spec = op_.inputs[i];
      const ArgumentName name{op_.name, spec.name};
      if (spec.has(kList)) {
        // Their addresses must not change.
        lists_.reserve(op_.inputs.size());
        lists_.push_back(bridge().tensors(name, given_[i], spec.has(kOptional)));
        *next_++ = &lists_.back();
      } else if (const Tensor* tensor = as_tensor(given_[i])) {
        *next_++ = tensor;
      } else if (is_number_for_tensor(i)) {
        return false;
      } else {
        *next_++ = &bridge().tensor(name, given_[i]);
      }
    }
    return true;
  }

  void read_attributes(const Parameters& parameters) {
    size_t position = op_.inputs.size();
    for (const AttributeSpec& spec : op_.attributes) {
      const nb::handle value = given_[position];
      const void* address = parameters.converted_default(position++, value);
      if (!address) {
        attributes_.reserve(op_.attributes.size());
        attributes_.resize(attributes_.size() + 1);
        address = read_attribute({op_.name, spec.name}, spec.kind, value, &attributes_.back());
      }
      *next_++ = address;
    }
  }

  nb::object forward() const {
    if (op_.outputs.size() == 1 && !op_.outputs[0].has(kList) && op_.returns(op_.outputs[0])) {
      Tensor result;
      void* const target = &result;
      run(binding_.function, addresses_.data(), &target);
      return wrap(std::move(result));
    }
    return forward_with_several();
  }

  [[gnu::noinline]] nb::object forward_with_several() const {
    Outputs outputs(op_.outputs.size());
    SmallVector<void*, 4> targets;
    for (size_t i = 0; i < outputs.size(); ++i) {
      if (!op_.returns(op_.outputs[i])) continue;
      targets.push_back(op_.outputs[i].has(kList) ? static_cast<void*>(&outputs[i].list)
                                                  : &outputs[i].tensor);
    }
    run(binding_.function, addresses_.data(), targets.data());
    return wrap(outputs, targets.size());
  }

  [[gnu::noinline]] nb::object gradient(nb::handle needs) {
    Outputs outputs(op_.outputs.size());
    if (!needs.is_none()) read_needs(needs, outputs);
    for (size_t i = 0; i < outputs.size(); ++i) {
      Output& output = outputs[i];
      if (op_.outputs[i].has(kList)) {
        if (output.wanted && binding_.sizes.thunk) point_at_members(i, output);
        *next_++ = &output.pointers;
      } else {
        if (output.wanted) output.pointer = &output.tensor;
        *next_++ = &output.pointer;
      }
    }
    run(binding_.function, addresses_.data(), nullptr);
    return wrap(outputs, outputs.size());
  }

 private:
  [[gnu::cold]] bool is_number_for_tensor(size_t input) const {
    return input < 64 && (binding_.leniency.numbers >> input) & 1 && given_[input] != Py_None &&
           as_number(given_[input]);
  }

  static void run(const Callable& callable, const void* const* arguments, void* const* results) {
    callable.thunk(callable.function, arguments, results);
  }

  ArgumentName needs_name() const { return {op_.name, "needs"}; }

  void expect_length(const char* each, const char* of, size_t length, size_t expected) const {
    if (length == expected) return;
    throw ValueError(op_.name, ": needs must have one entry for each ", each, of, ", ", expected,
                     " in all, but has ", length);
  }

  void read_needs(nb::handle needs, Outputs& outputs) const {
    const nb::tuple flags = bridge().items(needs_name(), needs);
    expect_length("output", "", flags.size(), outputs.size());
    for (size_t i = 0; i < outputs.size(); ++i) {
      const nb::handle flag = flags[i];
      if (op_.outputs[i].has(kList) && PySequence_Check(flag.ptr())) {
        outputs[i].members = bridge().items(needs_name(), flag);
      } else {
        bridge().read(needs_name(), flag, &outputs[i].wanted);
      }
    }
  }

  void point_at_members(size_t index, Output& output) const {
    Addresses arguments{&index};
    arguments.append(addresses_.data(),
                     addresses_.data() + op_.inputs.size() + op_.attributes.size());
    size_t size;
    void* const target = &size;
    run(binding_.sizes, arguments.data(), &target);
    output.list.resize(size);
    output.pointers = pointers_to(output.list);
    if (!output.members) return;
    expect_length("member of ", op_.outputs[index].name, nb::len(output.members), size);
    for (size_t i = 0; i < size; ++i) {
      bool wanted;
      bridge().read(needs_name(), output.members[i], &wanted);
      if (!wanted) output.pointers[i] = nullptr;
    }
  }

  // An input that was written in place comes back as the same Python object.
  nb::object wrap(Tensor&& tensor) const {
    for (size_t i = 0; op_.has(kWritesInPlace) && tensor && i < op_.inputs.size(); ++i) {
      if (!op_.inputs[i].has(kList) &&
          TensorAccess::get(*static_cast<const Tensor*>(addresses_[i])) == &impl(tensor)) {
        return nb::borrow(given_[i]);
      }
    }
    return bridge().wrap(std::move(tensor));
  }

  nb::object wrap(const TensorSpec& spec, Output& output) const {
    if (!spec.has(kList) || !output.wanted) return wrap(std::move(output.tensor));
    const nb::object members = nb::steal(PyList_New(output.list.size()));
    if (!members) throw nb::python_error();
    for (size_t i = 0; i < output.list.size(); ++i) {
      PyList_SetItem(members.ptr(), i, wrap(std::move(output.list[i])).release().ptr());
    }
    return members;
  }

  // `count` of them are returned.
  nb::object wrap(Outputs& outputs, size_t count) const {
    const nb::object results = count == 1 ? nb::object() : nb::steal(PyTuple_New(count));
    if (count != 1 && !results) throw nb::python_error();
    for (size_t i = 0, next = 0; i < outputs.size(); ++i) {
      if (!op_.returns(op_.outputs[i])) continue;
      nb::object result = wrap(op_.outputs[i], outputs[i]);
      if (count == 1) return result;
      PyTuple_SetItem(results.ptr(), next++, result.release().ptr());
    }
    return results;
  }

  using Addresses = SmallVector<const void*, 24>;

  const Binding& binding_;
  const Op& op_;
  PyObject* const* given_;
  // Of each argument in its C++ type. A tensor is borrowed from its Python object.
  // Only the capacity is used, up to `next_`.
  Addresses addresses_;
  const void** next_;
  SmallVector<TensorList, 4> lists_;
  SmallVector<Attribute, 8> attributes_;
};

// The bridges share the rules for numbers, which are therefore in Python.
[[gnu::cold]] nb::object call_with_numbers(const Op& op, PyObject* const* arguments) {
  nb::list values;
  for (size_t i = 0; i < op.inputs.size() + op.attributes.size(); ++i)
    values.append(nb::handle(arguments[i]));
  return call_python(helper("_call.numbers", "call_with_numbers"), function_of(op), values);
}

}  // namespace

nb::object call_op(const Binding& binding, const Parameters& parameters,
                   PyObject* const* arguments) {
  const Op& op = *binding.op;
  const size_t count = op.inputs.size() + op.attributes.size();
  if (op.has(kGradient) && arguments[count + 1] != Py_None) {
    return add_into(op, SmallVector<nb::handle, 16>(arguments, arguments + count + 2).data());
  }
  const HostLockScope holds_lock(true);
  OpCall call(binding, arguments);
  if (!call.read_inputs()) return call_with_numbers(op, arguments);
  call.read_attributes(parameters);
  return op.has(kGradient) ? call.gradient(arguments[count]) : call.forward();
}

}  // namespace opwright::python
