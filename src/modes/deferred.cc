#include "modes/deferred.h"

#include <algorithm>
#include <functional>

#include "autograd/pull_back.h"
#include "call/primitives.h"
#include "opwright/detail/node.h"

namespace opwright::detail {
namespace {

constexpr TensorSpec kGiven[] = {{"an input or constant", kList | kDifferentiable | kSaved}};

class ProgramNode final : public Node {
 public:
  ProgramNode(std::shared_ptr<const Replay> replay, std::vector<size_t> positions)
      : replay_(std::move(replay)),
        positions_(std::move(positions)),
        results_(positions_.size(), {"a result", kGradientTaken}),
        descriptor_{.library = "opwright",
                    .name = "program",
                    .flags = kIndivisible,
                    .inputs = kGiven,
                    .outputs = {results_.data(), results_.size()},
                    .backward = "program"} {}

  const Op& descriptor() const { return descriptor_; }

  void apply(NodeCall& call) override {
    const bool create_graph = !(thread_state().mode & kNoGrad);
    const TensorPointers wanted = call.input_grad_list(0);
    TensorList given = call.input_list(0);
    TensorList sources;
    const ModeGuard recording(kNoGrad, false);
    for (size_t i = 0; i < wanted.size(); ++i) {
      if (!wanted[i]) continue;
      // Each gets a node of its own, as one may have been computed from another.
      given[i] = create_graph ? primitives.copy(given[i]) : given[i].detach();
      if (!create_graph) given[i].set_requires_grad();
      sources.push_back(given[i]);
    }
    const TensorList results = replay_->run(given);
    TensorList roots;
    TensorList seeds;
    for (size_t i = 0; i < positions_.size(); ++i) {
      roots.push_back(results[positions_[i]]);
      seeds.push_back(call.optional_output_grad(i));
    }
    TensorList gradients = pull_back(roots, sources, seeds, create_graph);
    auto next = gradients.begin();
    for (Tensor* each : wanted) {
      if (each) *each = std::move(*next++);
    }
    // As addends, gradients may be absent.
    call.start_addend();
  }

 private:
  std::shared_ptr<const Replay> replay_;
  // Which of the program's results this node's outputs are.
  std::vector<size_t> positions_;
  // Not one list, whose members that no gradient reached would be given zeros.
  std::vector<TensorSpec> results_;
  Op descriptor_;
};

TensorList run_unrecorded(const Replay& replay, const TensorList& given) {
  const ModeGuard no_grad(kNoGrad, true);
  return replay.run(given);
}

}  // namespace

TensorList run_deferring(const std::shared_ptr<const Replay>& replay, Span<const Tensor*> inputs) {
  const TensorList given = replay->gather(inputs);
  const bool only_records = !((thread_state().mode | process_mode()) & ~(kAutocast | kNoFallback));
  if (!only_records || !replay->may_defer() ||
      std::none_of(given.begin(), given.end(), std::mem_fn(&Tensor::requires_grad))) {
    return replay->run(given);
  }
  TensorList results = run_unrecorded(*replay, given);

  const std::vector<size_t> positions = replay->results_with_history(given);
  auto node = std::make_unique<ProgramNode>(replay, positions);
  Recording recording(node->descriptor(), {given});
  recording.start(node.release());
  TensorLists outputs(positions.size());
  for (size_t i = 0; i < positions.size(); ++i)
    outputs[i].push_back(std::move(results[positions[i]]));
  recording.finish(&outputs);
  for (size_t i = 0; i < positions.size(); ++i) results[positions[i]] = std::move(outputs[i][0]);
  return results;
}

}  // namespace opwright::detail
