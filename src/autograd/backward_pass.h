// One backward pass: the gradients on their way, and the steps that move them on. It never
// recurses.
#pragma once

#include <optional>

#include "autograd/checkpoint.h"
#include "autograd/plan.h"
#include "autograd/wide_sums.h"

namespace opwright::detail {

class Totals;

// Must live wherever a BackwardPass is made or used.
class PassModes {
 public:
  explicit PassModes(bool create_graph) : no_grad_(kNoGrad, !create_graph) {}

 private:
  ModeGuard no_grad_;
  // Forward's casts were recorded, so each gradient runs in the dtype that its forward ran in.
  ModeGuard no_autocast_{kAutocast, false};
};

class BackwardPass {
 public:
  // For a node that runs for some of its inputs, or later. Null members mean the usual.
  struct Part {
    // As NodeCall takes them.
    const SavedTensor* saved = nullptr;
    const Tensor* incoming = nullptr;
    // By input slot: those not to compute, and what a kernel may add to in place of sending one.
    const bool* skipped = nullptr;
    const Tensor* totals = nullptr;
  };

  BackwardPass(const char* name, const TensorList& outputs, const TensorList& seeds,
               bool create_graph);

  const Plan& plan() const { return plan_; }
  Node& root() const { return *roots_[0].node; }
  // Asks for the gradient at this edge. Returns its slot, or kNone if the pass never gets there.
  uint32_t keep(const Edge& edge);
  // `inputs` are those of grad(), and null for backward().
  void run(bool retain_graph, const TensorList* inputs);
  // Zeros where the graph leads but only zero gradients do.
  Tensor take(uint32_t slot, const Node& node, uint32_t output);

  // The steps of `run`, for whoever takes them in another order.

  // A node runs only if something that was asked for lies behind it.
  void choose_nodes();
  // Once every node that sends gradients to this one has run. Runs its hooks.
  void complete_gradients(const Plan::Task& task);
  void visit(uint32_t index, bool retain_graph, const TensorList* inputs);
  void run_node(const Plan::Task& task, const Part& part);
  void check_interrupt_if_due();

  bool is_reached(const Plan::Task& task) const;
  const Tensor& gradient(uint32_t slot) const { return gradients_[slot]; }
  Recomputed& recomputed() { return recomputed_; }

 private:
  struct Slot {
    bool kept = false;
    bool passes_on = false;
    uint8_t additions = 0;  // in the present run
  };

  void check_roots(const TensorList& outputs) const;
  Tensor seed_for(const Tensor& output, const Tensor& given) const;
  uint32_t slot_behind(const Plan::Task& task, size_t input) const {
    return plan_.task(plan_.child(task, input)).first_slot + task.node->inputs[input].edge.slot;
  }
  bool is_wanted(const Plan::Task& task, size_t input) const;
  // Marks the gradients to compute, and refuses those that the op cannot give. False if none.
  bool choose_results(const Plan::Task& task, const NodeCall& call, const bool* skipped,
                      NodeCall::Result* results);
  void offer_sums(const Plan::Task& task, const Part& part, const NodeCall::Result* results,
                  std::optional<Totals>& totals);
  void count_addition(uint32_t slot);
  void run_whole(const Plan::Task& task);
  void run_with_hidden_inputs(const Plan::Task& task, bool runs, const TensorList* inputs);
  void deliver(const char* from, const char* of, uint32_t child, uint32_t output, Tensor& gradient);

  const char* name_;
  int64_t work_left_;
  bool has_large_sums_ = false;
  SmallVector<Edge, 2> roots_;  // keeps the graph alive
  Plan plan_;
  std::vector<char> runs_;
  TensorList gradients_;
  std::vector<Slot> slots_;
  WideSums wide_sums_;
  Recomputed recomputed_;
};

}  // namespace opwright::detail
