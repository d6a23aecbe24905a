// The node behind opwright.Function. opwright/_function.py deals with the user's arguments.
#include <map>

#include "autograd/notes.h"
#include "core/tensor_internals.h"
#include "python/held_object.h"
#include "python/shutdown.h"

namespace opwright::python {
namespace {

using namespace detail;

constexpr TensorSpec kArguments[] = {{"args", kList | kDifferentiable}};
constexpr TensorSpec kResults[] = {{"out", kList | kGradientTaken}};
constexpr TensorSpec kOneResult[] = {{"out", kGradientTaken}};
// Stands behind a gradient that depends on nothing.
constexpr Op kConstant{"python", "constant", 0, {}, {}, kOneResult};

// One for each class name. Never freed, as nodes point to them.
const Op& descriptor_for(const char* name) {
  static auto& descriptors = *new std::map<std::string, Op, std::less<>>;
  auto found = descriptors.find(name);
  if (found == descriptors.end()) {
    found = descriptors.emplace(name, Op{"python", nullptr, 0, kArguments, {}, kResults}).first;
    found->second.name = found->second.backward = found->first.c_str();
  }
  return found->second;
}

uint64_t version_of(const Tensor& tensor) {
  return tensor && impl(tensor).storage ? impl(tensor).storage->version : 0;
}

// Tells whether a tensor has been changed in place since.
struct Snapshot {
  explicit Snapshot(const Tensor& tensor) : version(version_of(tensor)), shape(tensor.shape()) {}
  bool matches(const Tensor& tensor) const {
    return version == version_of(tensor) && shape == tensor.shape();
  }

  uint64_t version;
  Shape shape;
};

Tensor with_history(const Tensor& tensor, Edge edge) {
  Tensor attached = alias(tensor);
  impl(attached).requires_grad = static_cast<bool>(edge.node);
  impl(attached).edge = std::move(edge);
  return attached;
}

Tensor as_output_of(Node* fresh, const Op& op, const Tensor& tensor) {
  Ref<Node> node(fresh);
  node->op = &op;
  node->place = tensor.place();
  node->outputs.push_back({tensor.meta(), {}});
  return with_history(tensor, {std::move(node), 0});
}

TensorList to_tensors(const Op& op, nb::handle values) {
  TensorList tensors;
  for (const nb::handle value : values)
    tensors.push_back(bridge().tensor({op.name, "args"}, value));
  return tensors;
}

nb::tuple to_objects(const TensorList& tensors) {
  nb::list objects;
  for (const Tensor& tensor : tensors) objects.append(bridge().wrap(tensor));
  return nb::tuple(objects);
}

// Stands for work that was not recorded, so that a gradient through it raises and is not just lost.
struct UnrecordedNode final : Node {
  void apply(NodeCall&) override {
    throw RuntimeError(op->name, ": backward cannot be differentiated, as ", reason);
  }

  const char* reason;
};

class FunctionNode final : public Node {
 public:
  explicit FunctionNode(nb::handle backward) : backward_(backward) {
    notes_of(*this).release = [](Node& node) { static_cast<FunctionNode&>(node).release(); };
  }

  // `results` are the tensors that forward returned, and `outputs` what the caller gets for them.
  void save(const Tensor& tensor, const TensorList& arguments, const TensorList& results,
            const TensorList& outputs) {
    Saved& saved = saved_.emplace_back();
    if (!tensor) return;
    saved.data = {alias(tensor), version_of(tensor)};
    if (!is_floating(tensor.dtype())) return;
    saved.source = Source::intermediate;
    for (uint32_t i = 0; i < results.size(); ++i) {
      if (!same_tensor(tensor, results[i])) continue;
      saved.source = outputs[i].requires_grad() ? Source::output : Source::constant;
      saved.slot = i;
    }
    for (uint32_t i = 0; i < arguments.size(); ++i) {
      if (!same_tensor(tensor, arguments[i])) continue;
      saved.source = Source::input;
      saved.slot = i;
    }
  }

  void apply(NodeCall& call) override {
    const nb::gil_scoped_acquire lock;
    const nb::object backward = backward_.get();
    if (released) {
      throw RuntimeError(op->name,
                         ": an earlier backward pass freed the ctx that this one needs; give the "
                         "earlier one retain_graph=True");
    }
    if (!backward) throw RuntimeError(op->name, ".backward cannot run, as Python is exiting");
    const bool recording = !(thread_state().mode & kNoGrad);
    TensorList saved;
    for (size_t i = 0; i < saved_.size(); ++i) saved.push_back(unpack(i, recording));
    TensorList incoming = call.output_grad_list(0);
    for (Tensor& gradient : incoming) {
      // With a history on each, a result without one shows that backward left the graph.
      if (recording && gradient && !gradient.requires_grad()) {
        gradient = as_output_of(new Node, kConstant, gradient);
      }
    }
    const std::vector<Snapshot> before(incoming.begin(), incoming.end());
    const nb::object answer = call_python(backward, to_objects(saved), to_objects(incoming));
    for (size_t i = 0; i < incoming.size(); ++i) {
      if (before[i].matches(incoming[i])) continue;
      throw RuntimeError(op->name, ".backward changed the gradient of output ", i,
                         " in place, which other gradients may share; compute a new tensor");
    }
    const TensorList gradients = to_tensors(*op, answer[0]);
    const bool hides_tensors = nb::cast<bool>(answer[1]);
    const TensorPointers wanted = call.input_grad_list(0);
    for (size_t i = 0; i < wanted.size(); ++i) {
      Tensor gradient = gradients.at(i);
      if (!wanted[i] || !gradient) continue;
      if (!recording) {
        if (gradient.requires_grad()) gradient = gradient.detach();
      } else if (!gradient.requires_grad()) {
        gradient = unrecorded(gradient, incoming, "it computes a gradient outside opwright's ops");
      } else if (hides_tensors) {
        gradient = unrecorded(gradient, incoming,
                              "forward kept a tensor or array as an attribute of ctx; use "
                              "save_for_backward");
      }
      *wanted[i] = std::move(gradient);
    }
    // As addends, gradients may be absent, which is what None means.
    call.start_addend();
  }

 private:
  enum class Source { constant, input, output, intermediate };
  struct Saved {
    SavedTensor data;
    Source source = Source::constant;
    uint32_t slot = 0;
  };

  void release() {
    const nb::gil_scoped_acquire lock;
    const std::vector<Saved> last = std::move(saved_);
    released = true;
    backward_.reset();
  }

  Tensor unpack(size_t index, bool recording) {
    const auto& [data, source, slot] = saved_[index];
    if (!data.tensor) return {};
    if (const uint64_t now = version_of(data.tensor); now != data.version) {
      throw RuntimeError(op->name, ": saved_tensors[", index,
                         "] was saved for backward and has since been modified in place (version ",
                         data.version, " is now ", now, ")");
    }
    if (!recording || source == Source::constant) return data.tensor.detach();
    if (source == Source::input) return with_history(data.tensor, inputs[slot].edge);
    if (source == Source::output) return with_history(data.tensor, {Ref<Node>::share(this), slot});
    return unrecorded(data.tensor, {},
                      "it uses a saved tensor that is neither an input nor an output; compute it "
                      "again in backward, or detach() it there if it is a constant");
  }

  // `tensor`, as something that depends in an unknown way on the inputs and on `others`.
  Tensor unrecorded(const Tensor& tensor, const TensorList& others, const char* reason) const {
    auto* node = new UnrecordedNode;
    Tensor result = as_output_of(node, *op, tensor);
    node->reason = reason;
    for (const Input& input : inputs) node->inputs.push_back({input.edge, {}});
    for (const Tensor& other : others) {
      if (other.requires_grad()) node->inputs.push_back({impl(other).edge, {}});
    }
    node->starts = {0, static_cast<uint32_t>(node->inputs.size()), 0, 1};
    return result;
  }

  HeldObject backward_;
  std::vector<Saved> saved_;
};

// `forward()` gives the results, which of them are constants, the tensors to save, and backward.
// In every list, None stands for what is not a tensor.
nb::tuple apply_function(const char* name, nb::handle given, nb::handle forward) {
  const Op& op = descriptor_for(name);
  const TensorList arguments = to_tensors(op, given);
  Recording recording(op, {arguments});
  const std::vector<Snapshot> before(arguments.begin(), arguments.end());
  nb::object answer;
  {
    const bool enabled = !(thread_state().mode & kNoGrad);
    const ModeGuard no_grad(kNoGrad, true);
    answer = call_python(forward, enabled);
  }
  for (size_t i = 0; i < arguments.size(); ++i) {
    if (before[i].matches(arguments[i])) continue;
    throw RuntimeError(name, ".forward changed argument ", i,
                       " in place, which autograd cannot record; compute a new tensor");
  }

  const TensorList results = to_tensors(op, answer[0]);
  std::vector<TensorList> outputs(1);
  std::optional<Place> place;
  for (const Tensor& result : results) {
    if (recording && result && place.value_or(result.place()) != result.place()) {
      throw ValueError(name, ".forward must return tensors on one place, but they are on ", *place,
                       " and ", result.place());
    }
    if (result) place = result.place();
    outputs[0].push_back(!recording && result.requires_grad() ? result.detach() : result);
  }
  if (!recording) return to_objects(outputs[0]);

  auto* node = new FunctionNode(nb::object(answer[3]));
  recording.start(node);
  recording.finish(&outputs);
  for (const nb::handle index : nb::object(answer[1])) {
    Tensor& constant = outputs[0].at(nb::cast<size_t>(index));
    constant = constant.detach();
  }
  for (const Tensor& tensor : to_tensors(op, answer[2])) {
    node->save(tensor, arguments, results, outputs[0]);
  }
  return to_objects(outputs[0]);
}

}  // namespace

void bind_function(nb::module_& module) { module.def("apply_function", apply_function); }

}  // namespace opwright::python
