// Hands a graph from opwright.ir to the runtime. opwright/ir/_replay.py writes it.
#include "core/tensor_memory.h"
#include "modes/deferred.h"
#include "python/values.h"

namespace opwright::python {
namespace {

using namespace detail;

// Autograd's nodes may outlive the program.
struct SharedReplay {
  std::shared_ptr<const Replay> replay;
};

nb::handle replay_type;

std::vector<Replay::Operand> read_operands(nb::handle operands) {
  std::vector<Replay::Operand> read;
  for (const nb::handle operand : operands) {
    read.emplace_back();
    for (const nb::handle value : operand) {
      read.back().push_back(value.is_none() ? Replay::kAbsent : nb::cast<uint32_t>(value));
    }
  }
  return read;
}

Tensor contiguous(const Tensor& tensor) {
  if (tensor.is_contiguous() && !(thread_state().mode & kTracing)) return tensor;
  const nb::gil_scoped_acquire lock;
  return nb::cast<Tensor>(bridge().wrap(tensor).attr("contiguous")());
}

Replay::Step read_step(nb::handle fields) {
  Replay::Step step{
      nullptr, nb::cast<bool>(fields[1]), read_operands(fields[2]), {}, read_operands(fields[4])};
  if (nb::isinstance<nb::str>(fields[0])) {
    if (nb::handle(fields[0]).equal(nb::str("contiguous"))) step.method = contiguous;
    return step;
  }
  step.op = static_cast<const Op*>(nb::cast<nb::capsule>(fields[0]).data("opwright.Op"));
  for (const nb::handle attribute : fields[3]) {
    const AttributeSpec& spec = step.op->attributes[step.attributes.size()];
    step.attributes.push_back(
        attribute_from_python({step.op->name, spec.name}, spec.kind, attribute));
  }
  return step;
}

std::vector<uint32_t> read_numbers(nb::handle numbers) {
  std::vector<uint32_t> read;
  for (const nb::handle number : numbers) read.push_back(nb::cast<uint32_t>(number));
  return read;
}

void construct(SharedReplay* self, nb::handle types, nb::handle type_of, size_t input_count,
               nb::handle constants, nb::handle steps, nb::handle results) {
  const ArgumentName name{"Replay", "an argument"};
  TensorList examples;
  for (const nb::handle type : types) {
    Place place;
    bridge().read(name, type[2], &place);
    examples.push_back(hollow(meta_from_python("Replay", type[0], type[1]), place));
  }
  std::vector<Replay::Step> read;
  for (const nb::handle step : steps) read.push_back(read_step(step));
  new (self) SharedReplay{std::make_shared<Replay>(
      std::move(examples), read_numbers(type_of), input_count,
      bridge().tensors(name, constants, false), std::move(read), read_numbers(results))};
}

nb::tuple run(const SharedReplay& self, nb::tuple given) {
  SmallVector<const Tensor*, 8> inputs;
  for (const nb::handle input : given) {
    const Tensor* tensor = as_tensor(input);
    if (!tensor) {
      throw TypeError("input ", inputs.size(), " must be an opwright.Tensor, but is ",
                      kind_of_object(input));
    }
    inputs.push_back(tensor);
  }
  const HostLockScope holds_lock(true);
  return to_objects(run_deferring(self.replay, {inputs.data(), inputs.size()}));
}

}  // namespace

const TensorList* own_constants_of(nb::handle object) {
  if (!object.type().is(replay_type) || !nb::inst_ready(object)) return nullptr;
  const auto& replay = nb::inst_ptr<SharedReplay>(object)->replay;
  return replay.use_count() == 1 ? &replay->constants() : nullptr;
}

void bind_replay(nb::module_& module) {
  replay_type =
      nb::class_<SharedReplay>(module, "Replay").def("__init__", construct).def("run", run);
}

}  // namespace opwright::python
