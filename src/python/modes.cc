// The modes, as the Python package turns them on and reads their results.
#include "modes/dispatch.h"
#include "modes/profile.h"
#include "opwright/detail/direct_call.h"
#include "python/module.h"
#include "python/values.h"

namespace opwright::python {
namespace {

using namespace detail;

// Sets the bits under `mask`, and returns what they were.
uint32_t swap_mode(uint32_t mask, uint32_t bits) {
  uint32_t& word = thread_state().mode;
  return std::exchange(word, (word & ~mask) | (bits & mask)) & mask;
}

nb::object call_as_autograd(const nb::callable& function, const nb::args& args,
                            const nb::kwargs& keywords) {
  const AutogradCall on_trust;
  return function(*args, **keywords);
}

nb::dict describe_forms(Span<TensorSpec> specs, const std::vector<std::vector<TensorForm>>& forms) {
  nb::dict described;
  for (size_t i = 0; i < forms.size(); ++i) {
    nb::list members;
    for (const TensorForm& form : forms[i]) {
      const bool absent = form.dtype == DType::undefined;
      members.append(absent
                         ? nb::none()
                         : nb::object(nb::make_tuple(to_tuple(form.shape), to_python(form.dtype))));
    }
    described[specs[i].name] = specs[i].has(kList) ? nb::object(members) : members[0];
  }
  return described;
}

nb::dict describe_event(const ProfileEvent& event) {
  const Op& op = *event.op;
  nb::dict attributes;
  for (size_t i = 0; i < event.attributes.size(); ++i) {
    attributes[op.attributes[i].name] = attribute_to_python(event.attributes[i]);
  }
  nb::dict fields;
  fields["library"] = op.library;
  fields["name"] = op.name;
  fields["is_gradient"] = op.has(kGradient);
  fields["inputs"] = describe_forms(op.inputs, event.inputs);
  fields["outputs"] = describe_forms(op.outputs, event.outputs);
  fields["attributes"] = attributes;
  fields["dtype"] = to_python(event.stages.dtype);
  fields["place"] = attribute_to_python(event.stages.place);
  fields["fell_back"] = event.stages.fell_back;
  fields["thread"] = event.thread;
  fields["depth"] = event.depth;
  fields["start_ns"] = event.start;
  fields["total_ns"] = event.total;
  fields["self_ns"] = event.total - event.inside;
  fields["infer_meta_ns"] = event.stages.infer_meta;
  fields["kernel_ns"] = event.stages.kernel;
  fields["bytes"] = event.bytes;
  return fields;
}

struct ProfileHandle {
  std::shared_ptr<Profile> profile = std::make_shared<Profile>();
};

}  // namespace

void bind_modes(nb::module_& module) {
  for (const auto& [name, bit] : {std::pair{"NO_GRAD", kNoGrad},
                                  {"COMPOSITE_GRADIENTS", kCompositeGradients},
                                  {"NO_FALLBACK", kNoFallback},
                                  {"AUTOCAST_FLOAT16", kAutocastFloat16},
                                  {"AUTOCAST_BFLOAT16", kAutocastBFloat16},
                                  {"CHECK_FINITE", kCheckFinite},
                                  {"TRACING", kTracing},
                                  {"CHECKPOINTING", kCheckpointing},
                                  {"PROFILING", kProfiling}}) {
    module.attr(name) = static_cast<uint32_t>(bit);
  }
  module.def("swap_mode", swap_mode);
  module.def("call_as_autograd", call_as_autograd);
  module.def("mode", [] { return thread_state().mode; });
  describe_caller = []() -> std::string {
    const nb::gil_scoped_acquire lock;
    return nb::str(helper("_call.modes", "describe_caller")()).c_str();
  };
  nb::class_<ProfileHandle>(module, "Recorder")
      .def(nb::init<>())
      .def("start", [](ProfileHandle& self) { self.profile->start(); })
      .def("stop", [](ProfileHandle& self) { self.profile->stop(); })
      .def("events", [](const ProfileHandle& self) {
        nb::list events;
        for (const ProfileEvent& event : self.profile->events())
          events.append(describe_event(event));
        return events;
      });
}

}  // namespace opwright::python
