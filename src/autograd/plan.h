// The part of a graph that one backward pass covers. All of its state lives here and none in the
// nodes, so that passes can nest or run side by side.
#pragma once

#include "opwright/detail/node.h"

namespace opwright::detail {

class Plan {
 public:
  static constexpr uint32_t kNone = ~uint32_t{0};

  struct Task {
    Node* node;
    uint32_t first_slot;   // in the pass's gradients: one for each of the node's outputs
    uint32_t first_child;  // in children_: one for each of its inputs
  };

  // Adds everything behind `root`.
  void add(Node* root);
  // The task of this node, or kNone.
  uint32_t find(const Node* node) const { return table_[position_of(node)]; }

  const Task& task(uint32_t index) const { return tasks_[index]; }
  uint32_t child(const Task& task, size_t input) const {
    return children_[task.first_child + input];
  }
  // Every task comes after those that it sends gradients to.
  const std::vector<uint32_t>& order() const { return order_; }
  size_t slot_count() const { return slot_count_; }

 private:
  size_t position_of(const Node* node) const;
  uint32_t insert(Node* node);

  std::vector<Task> tasks_;
  std::vector<uint32_t> children_;
  std::vector<uint32_t> order_;
  // Open addressing: std::unordered_map would allocate for every node.
  std::vector<uint32_t> table_ = std::vector<uint32_t>(64, kNone);
  uint32_t slot_count_ = 0;
};

}  // namespace opwright::detail
