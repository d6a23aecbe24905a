// Proxies whose work is done by a Python object. opwright/_call/proxy.py has the interface.
#include "autograd/notes.h"
#include "core/proxy.h"
#include "core/tensor_memory.h"
#include "python/held_object.h"
#include "python/shutdown.h"
#include "python/tracing.h"
#include "python/values.h"

namespace opwright::python {
namespace {

using namespace detail;

// As an op function takes or returns it.
nb::object to_argument(const TensorSpec& spec, const TensorList& tensors) {
  if (!spec.has(kList)) return bridge().wrap(tensors[0]);
  if (tensors.empty() && spec.has(kOptional)) return nb::none();
  nb::list members;
  for (const Tensor& tensor : tensors) members.append(bridge().wrap(tensor));
  return members;
}

nb::object to_needs(const Invocation& call) {
  if (!call.op->has(kGradient)) return nb::none();
  nb::list needs;
  for (size_t i = 0; i < call.wanted.size(); ++i) {
    nb::list members;
    for (const bool wanted : call.wanted[i]) members.append(wanted);
    if (members.size() == 0) {
      needs.append(false);
    } else {
      needs.append(call.op->outputs[i].has(kList) ? nb::object(nb::tuple(members)) : members[0]);
    }
  }
  return nb::tuple(needs);
}

TensorLists from_results(const Invocation& call, nb::handle results) {
  const Op& op = *call.op;
  TensorLists outputs(op.outputs.size());
  if (nb::len(results) != outputs.size()) throw RuntimeError(op.name, ": wrong number of results");
  for (size_t i = 0; i < outputs.size(); ++i) {
    const ArgumentName name{op.name, op.outputs[i].name};
    const nb::object result = results[i];
    if (!op.outputs[i].has(kList)) {
      outputs[i].push_back(bridge().tensor(name, result));
    } else if (!result.is_none()) {
      for (const nb::handle member : result) outputs[i].push_back(bridge().tensor(name, member));
    }
    if (op.has(kGradient)) outputs[i].resize(call.wanted[i].size());
  }
  return outputs;
}

class PythonProxy final : public Proxy {
 public:
  explicit PythonProxy(nb::handle payload) : payload_(payload) {}

  nb::object payload() const {
    nb::object held = payload_.get();
    if (!held) throw RuntimeError("the interpreter is shutting down");
    return held;
  }

  std::optional<TensorLists> handle(const Invocation& call, bool needs_history) override {
    const nb::gil_scoped_acquire lock;
    const Op& op = *call.op;
    nb::list inputs;
    for (size_t i = 0; i < op.inputs.size(); ++i)
      inputs.append(to_argument(op.inputs[i], call.inputs[i]));
    nb::list attributes;
    for (const Attribute& attribute : call.attributes)
      attributes.append(attribute_to_python(attribute));
    nb::object results;
    try {
      results =
          call_python(payload().attr("handle"), function_of(op.whole ? *op.whole : op),
                      nb::tuple(inputs), nb::tuple(attributes), to_needs(call), needs_history);
    } catch (const nb::python_error& error) {
      // In this form, a backward pass adds the forward line to it.
      if (!error.matches(helper("_call.modes", "NonFiniteError"))) throw;
      throw NonFiniteError(nb::str(error.value()).c_str());
    }
    if (results.is_none()) return std::nullopt;
    return from_results(call, results);
  }

  Ref<Proxy> shape_only() override { return derived("shape_only"); }
  Ref<Proxy> detached() override { return derived("detached"); }

  Tensor conform(const Tensor& gradient, const Tensor& like) override {
    const nb::gil_scoped_acquire lock;
    const nb::object result =
        payload().attr("conform")(bridge().wrap(gradient), bridge().wrap(like));
    return nb::cast<Tensor>(result);
  }

  bool is_pending() override {
    const nb::gil_scoped_acquire lock;
    return nb::cast<bool>(payload().attr("is_pending")());
  }

  std::string why_no_data() override {
    const nb::gil_scoped_acquire lock;
    return nb::str(payload().attr("why_no_data")()).c_str();
  }

 private:
  Ref<Proxy> derived(const char* method) {
    const nb::gil_scoped_acquire lock;
    return Ref<Proxy>(new PythonProxy(payload().attr(method)()));
  }

  HeldObject payload_;
};

nb::object payload_of(const Ref<Proxy>& proxy) {
  return proxy ? static_cast<PythonProxy&>(*proxy).payload() : nb::none();
}

nb::object make_proxy(nb::handle shape, nb::handle dtype, nb::handle place, nb::handle payload,
                      nb::handle versioned) {
  const ArgumentName name{"make_proxy", "an argument"};
  const MetaTensor meta = meta_from_python(name.function, shape, dtype);
  Place where;
  bridge().read(name, place, &where);
  return bridge().wrap(make_proxy_tensor(meta, where, Ref<Proxy>(new PythonProxy(payload)),
                                         bridge().tensor(name, versioned)));
}

nb::object swap_tracer(nb::handle payload) {
  const nb::object before = payload_of(tracer());
  tracer() = payload.is_none() ? Ref<Proxy>() : Ref<Proxy>(new PythonProxy(payload));
  uint32_t& mode = thread_state().mode;
  mode = payload.is_none() ? mode & ~kTracing : mode | kTracing;
  return before;
}

}  // namespace

void tell_tracer(nb::handle subject, const char* use) {
  const ModeGuard not_tracing(kTracing, false);
  payload_of(tracer()).attr("note_use")(subject, use);
}

void bind_proxies(nb::module_& module) {
  module.def("make_proxy", make_proxy, nb::arg(), nb::arg(), nb::arg(), nb::arg(),
             nb::arg().none());
  module.def("payload_of", [](const Tensor& tensor) { return payload_of(impl(tensor).proxy); });
  module.def("set_payload", [](const Tensor& tensor, nb::handle payload) {
    impl(tensor).proxy = Ref<Proxy>(new PythonProxy(payload));
  });
  module.def("note_use", [](nb::handle subject, const char* use) {
    if (thread_state().mode & kTracing) tell_tracer(subject, use);
  });
  module.def("is_sole_owner", is_sole_owner);
  module.def("shares_memory", shares_memory);
  module.def("rebind", rebind);
  module.def("count_write", count_write);
  module.def("address_of",
             [](const Tensor& tensor) { return reinterpret_cast<uintptr_t>(&impl(tensor)); });
  module.def("swap_tracer", swap_tracer, nb::arg().none());
}

}  // namespace opwright::python
