// A backward pass in two parts, of which the second gives the gradients of some weights.
#pragma once

#include <memory>

#include "autograd/accumulation.h"

namespace opwright::detail {

class DividedPass {
 public:
  // Runs the first part. Of the weights, those that get no gradient are ignored.
  static std::unique_ptr<DividedPass> start(const Tensor& output, const Tensor& seed,
                                            const TensorList& weights, bool retain_graph);
  // At most once. Each weight's grad changes as soon as it can.
  void finish();

  Node& root() const { return pass_.root(); }

 private:
  // What a node needs to give its gradients later. The node itself may be released.
  struct Postponed {
    std::vector<SavedTensor> saved;
    // Empty for a node that is made of weights alone, as its gradients are yet to come.
    TensorList incoming;
  };
  // A tensor that must not change before `finish`.
  struct Watched {
    const char* op;
    const char* name;
    SavedTensor saved;
  };
  // By input slot.
  using Inputs = SmallVector<bool, 8>;

  DividedPass(const Tensor& output, const Tensor& seed);

  void find_weight_side(const TensorList& weights);
  Inputs inputs_on(const Plan::Task& task, bool weight_side) const;
  void run_first_part(bool retain_graph);
  bool try_to_divide(uint32_t index);
  void postpone(uint32_t index, Postponed work);
  void watch_gradient(const Tensor& gradient);
  void run_postponed(uint32_t index);
  bool adds_at_once(uint32_t index) const;
  void hand_over(uint32_t index);

  BackwardPass pass_;
  // Each of these by task. The weights' side is they and what is computed from them alone.
  std::vector<char> on_weight_side_;
  std::vector<Postponed> postponed_;
  // How many gradients it is still to be sent, and whether its grad has had any.
  std::vector<uint32_t> awaited_;
  std::vector<char> has_few_terms_;
  std::vector<char> handed_;
  std::map<uint32_t, Receivers> receivers_;
  // The tasks that were divided, in the order of the first part.
  std::vector<uint32_t> divided_;
  std::vector<Watched> watched_;
};

}  // namespace opwright::detail
