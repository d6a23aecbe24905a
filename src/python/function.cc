// The node behind opwright.Function. opwright/_tensor/function.py deals with the user's arguments.
#include <algorithm>
#include <map>

#include "autograd/leaf.h"
#include "autograd/notes.h"
#include "autograd/saved.h"
#include "core/tensor_memory.h"
#include "python/function_watch.h"
#include "python/reachability.h"
#include "python/shutdown.h"
#include "python/values.h"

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
    found = descriptors.emplace(name, Op{"python", nullptr, kIndivisible, kArguments, {}, kResults})
                .first;
    found->second.name = found->second.backward = found->first.c_str();
  }
  return found->second;
}

// Tells whether a tensor has been changed in place since.
class Snapshot {
 public:
  explicit Snapshot(const Tensor& tensor) {
    if (tensor) saved_ = save_elements(tensor);
  }
  bool matches(const Tensor& tensor) const {
    return !tensor || (same_elements(tensor, saved_.tensor) && !has_changed(saved_));
  }

 private:
  SavedTensor saved_;
};

Tensor as_output_of(Node* fresh, const Op& op, const Tensor& tensor) {
  Ref<Node> node(fresh);
  report_new_node(*node);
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

// Stands for work that was not recorded, so that a gradient through it raises and is not just lost.
struct UnrecordedNode final : Node {
  void apply(NodeCall&) override {
    throw RuntimeError(op->name, ": backward cannot be differentiated, as ", reason);
  }

  const char* reason;
};

Tensor behind_unrecorded_node(const Op& op, const Tensor& tensor, const std::vector<Edge>& edges,
                              const TensorList& others, const char* reason) {
  auto* node = new UnrecordedNode;
  Tensor result = as_output_of(node, op, tensor);
  node->reason = reason;
  for (const Edge& edge : edges) node->inputs.push_back({edge, {}});
  for (const Tensor& other : others) {
    if (other.requires_grad()) node->inputs.push_back({impl(other).edge, {}});
  }
  node->starts = {0, static_cast<uint32_t>(node->inputs.size()), 0, 1};
  return result;
}

// It holds what it calls for backward.
class FunctionNode final : public HoldingNode {
 public:
  // `hidden_factor` says what forward kept that depends on the inputs but has no history, if any.
  FunctionNode(nb::handle backward, ForwardWatch::Findings findings, const char* hidden_factor)
      : HoldingNode(backward),
        known_(std::make_shared<KnownTensors>(std::move(findings.known))),
        derived_(std::make_shared<DerivedTensors>(std::move(findings.derived))),
        hidden_factor_(hidden_factor) {
    notes_of(*this).hidden = std::move(findings.hidden);
    notes_of(*this).release = [](Node& node) { static_cast<FunctionNode&>(node).release(); };
  }

  // `results` are the tensors that forward returned, and `outputs` what the caller gets for them.
  void save(const Tensor& tensor, const TensorList& arguments, const TensorList& results,
            const TensorList& outputs) {
    Saved& saved = saved_.emplace_back();
    notes->saved.push_back(tensor ? save_elements(tensor) : SavedTensor());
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

  // Once the call's own handles are gone, what is left is what forward stored somewhere.
  void forget_temporaries() { forget_dead(*derived_); }

  std::vector<const SavedTensor*> other_saved() const override {
    std::vector<const SavedTensor*> all;
    if (!known_) return all;
    for (const auto& [storage, saved] : *known_) all.push_back(&saved);
    return all;
  }

  void apply(NodeCall& call) override {
    const nb::gil_scoped_acquire lock;
    const nb::object backward = get();
    if (released) {
      throw RuntimeError(op->name,
                         ": an earlier backward pass freed the ctx that this one needs; give the "
                         "earlier one retain_graph=True");
    }
    if (!backward) throw RuntimeError(op->name, ".backward cannot run, as Python is exiting");
    const bool recording = !(thread_state().mode & kNoGrad);
    TensorList saved;
    for (size_t i = 0; i < saved_.size(); ++i) saved.push_back(unpack(call, i, recording));
    TensorList incoming = call.output_grad_list(0);
    for (Tensor& gradient : incoming) {
      // With a history on each, a result without one shows that backward left the graph.
      if (recording && gradient && !gradient.requires_grad()) {
        gradient = as_output_of(new Node, kConstant, gradient);
      }
    }
    const std::vector<Snapshot> before(incoming.begin(), incoming.end());
    TensorList cut_off;
    const char* hidden_factor = hidden_factor_;
    TensorList gradients =
        run_watched(backward, saved, incoming, recording, &cut_off, &hidden_factor);
    for (size_t i = 0; i < incoming.size(); ++i) {
      if (before[i].matches(incoming[i])) continue;
      throw RuntimeError(op->name, ".backward changed the gradient of output ", i,
                         " in place, which other gradients may share; compute a new tensor");
    }
    const TensorPointers wanted = call.input_grad_list(0);
    for (size_t i = 0; i < wanted.size(); ++i) {
      Tensor gradient = std::move(gradients.at(i));
      if (!wanted[i] || !gradient) continue;
      const auto is_viewed = [&](const Tensor& each) { return shares_memory(each, gradient); };
      if (std::none_of(incoming.begin(), incoming.end(), is_viewed)) {
        gradient = kept_from_user(std::move(gradient));
      }
      if (!recording) {
        if (gradient.requires_grad()) gradient = gradient.detach();
      } else if (const char* reason = why_not_recorded(gradient, !cut_off.empty(), hidden_factor)) {
        TensorList sources = incoming;
        sources.insert(sources.end(), cut_off.begin(), cut_off.end());
        sources.push_back(gradient);
        gradient = unrecorded(gradient, sources, reason);
      }
      *wanted[i] = std::move(gradient);
    }
    // As addends, gradients may be absent, which is what None means.
    call.start_addend();
  }

 private:
  enum class Source { constant, input, output, intermediate };
  // Of the tensor at the same position in the notes.
  struct Saved {
    Source source = Source::constant;
    uint32_t slot = 0;
  };

  TensorList run_watched(nb::handle backward, const TensorList& saved, const TensorList& incoming,
                         bool recording, TensorList* cut_off, const char** hidden_factor) const {
    const std::shared_ptr<const DerivedTensors> derived = derived_;
    const std::shared_ptr<const KnownTensors> known = known_;
    TensorList intermediates;
    for (size_t i = 0; i < saved.size(); ++i) {
      if (saved_[i].source == Source::intermediate) intermediates.push_back(saved[i]);
    }
    std::optional<BackwardWatch> watch;
    if (recording || !known->empty())
      watch.emplace(op->name, *known, *derived, std::move(intermediates));
    TensorList gradients =
        to_tensors(*op, call_python(backward, to_objects(saved), to_objects(incoming)));
    if (!watch) return gradients;
    for (const Tensor& gradient : gradients) {
      if (gradient) report_read(gradient, Use::recorded);
    }
    *cut_off = watch->cut_off();
    if (!*hidden_factor && watch->has_read_derived()) {
      *hidden_factor =
          "it uses a tensor that forward computed and stored, which has no history; use "
          "save_for_backward";
    }
    return gradients;
  }

  static const char* why_not_recorded(const Tensor& gradient, bool cuts_history,
                                      const char* hidden_factor) {
    if (!gradient.requires_grad()) return "it computes a gradient outside opwright's ops";
    if (!cuts_history) return hidden_factor;
    return "it takes a value outside opwright's ops, as numpy(), item(), detach() and no_grad do; "
           "compute that value with recorded ops";
  }

  void release() {
    const nb::gil_scoped_acquire lock;
    released = true;
    known_.reset();
    derived_.reset();
    reset();
  }

  Tensor unpack(const NodeCall& call, size_t index, bool recording) {
    const auto [source, slot] = saved_[index];
    const SavedTensor& data = call.other_saved(index);
    if (!data.tensor) return {};
    if (has_changed(data))
      throw_changed(op->name, join("saved_tensors[", index, "]").c_str(), data);
    if (!recording || source == Source::constant) return data.tensor.detach();
    if (source == Source::input) return with_history(data.tensor, inputs[slot].edge);
    if (source == Source::output) return with_history(data.tensor, {Ref<Node>::share(this), slot});
    return unrecorded(data.tensor, {},
                      "it uses a saved tensor that is neither an input nor an output; compute it "
                      "again in backward, or detach() it there if it is a constant");
  }

  // `tensor`, as something that depends in an unknown way on the inputs and on `others`.
  Tensor unrecorded(const Tensor& tensor, const TensorList& others, const char* reason) const {
    std::vector<Edge> edges = notes->hidden;
    for (const Input& input : inputs) edges.push_back(input.edge);
    return behind_unrecorded_node(*op, tensor, edges, others, reason);
  }

  std::vector<Saved> saved_;
  // Shared with a backward that is running, as another pass may release the node.
  std::shared_ptr<const KnownTensors> known_;
  std::shared_ptr<DerivedTensors> derived_;
  const char* hidden_factor_;
};

// What `forward()` gives. In every list, None stands for what is not a tensor.
enum Answer { kReturned, kConstants, kToSave, kBackward, kKept, kKeepsArrays, kKeepsNumbers };

struct Forward {
  nb::object answer;
  TensorList results;
  ForwardWatch::Findings findings;
};

Forward run_forward(const Op& op, nb::handle forward, const TensorList& arguments) {
  const std::vector<Snapshot> before(arguments.begin(), arguments.end());
  const bool enabled = !(thread_state().mode & kNoGrad);
  Forward run;
  {
    const ModeGuard no_grad(kNoGrad, true);
    std::optional<ForwardWatch> watch;
    if (enabled) watch.emplace(arguments);
    run.answer = call_python(forward, enabled);
    run.results = to_tensors(op, run.answer[int{kReturned}]);
    if (watch) run.findings = watch->finish(run.results, to_tensors(op, run.answer[int{kKept}]));
  }
  for (size_t i = 0; i < arguments.size(); ++i) {
    if (before[i].matches(arguments[i])) continue;
    throw RuntimeError(op.name, ".forward changed argument ", i,
                       " in place, which autograd cannot record; compute a new tensor");
  }
  return run;
}

const char* hidden_factor_of(const Forward& run) {
  if (run.findings.keeps_own_history || nb::cast<bool>(run.answer[int{kKeepsArrays}])) {
    return "forward kept a tensor or array as an attribute of ctx; use save_for_backward";
  }
  if (run.findings.left_opwright && nb::cast<bool>(run.answer[int{kKeepsNumbers}])) {
    return "forward read a tensor's values and kept a number as an attribute of ctx; use "
           "save_for_backward, and compute the number in backward with ops";
  }
  return nullptr;
}

// A tensor without elements, for its history alone.
Tensor placeholder(const Edge& edge) {
  return with_history(hollow(edge.node->outputs[edge.slot].meta, edge.node->place), edge);
}

nb::tuple apply_function(const char* name, nb::handle given, nb::handle forward) {
  const Op& op = descriptor_for(name);
  TensorList arguments = to_tensors(op, given);
  std::optional<Recording> checked(std::in_place, op,
                                   std::initializer_list<TensorArgument>{arguments});
  Forward run = run_forward(op, forward, arguments);
  // A Function around this one depends on them too.
  for (const Edge& hidden : run.findings.hidden) report_read(placeholder(hidden), Use::recorded);
  if (!*checked && !run.findings.hidden.empty()) {
    // Recorded all the same, so that a pass raises where it would have lost a gradient.
    arguments.push_back(as_output_of(new Node, kConstant, placeholder(run.findings.hidden[0])));
    checked.emplace(op, std::initializer_list<TensorArgument>{arguments});
  }
  Recording& recording = *checked;
  const TensorList& results = run.results;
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
  if (!recording) {
    ReadWatch* outer = ReadWatch::current();
    if (outer && outer->follows({arguments})) outer->on_results(outputs);
    return to_objects(outputs[0]);
  }

  const char* hidden_factor = hidden_factor_of(run);
  auto* node = new FunctionNode(nb::object(run.answer[int{kBackward}]), std::move(run.findings),
                                hidden_factor);
  recording.start(node);
  recording.finish(&outputs);
  for (const nb::handle index : nb::object(run.answer[int{kConstants}])) {
    Tensor& constant = outputs[0].at(nb::cast<size_t>(index));
    constant = constant.detach();
  }
  for (const Tensor& tensor : to_tensors(op, run.answer[int{kToSave}])) {
    node->save(tensor, arguments, results, outputs[0]);
  }
  run = {};
  node->forget_temporaries();
  return to_objects(outputs[0]);
}

}  // namespace

Tensor unrecorded_in_hook(const Tensor& gradient, const TensorList& sources) {
  return behind_unrecorded_node(
      descriptor_for("a hook"), gradient, {}, sources,
      "it takes a value outside opwright's ops, as numpy() and item() do; compute that value with "
      "ops, and detach() it there if it is a constant");
}

void bind_function(nb::module_& module) { module.def("apply_function", apply_function); }

}  // namespace opwright::python
