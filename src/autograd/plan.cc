#include "autograd/plan.h"

namespace opwright::detail {

size_t Plan::position_of(const Node* node) const {
  const size_t mask = table_.size() - 1;
  size_t position = (reinterpret_cast<uintptr_t>(node) * 0x9e3779b97f4a7c15u >> 32) & mask;
  while (table_[position] != kNone && tasks_[table_[position]].node != node) {
    position = (position + 1) & mask;
  }
  return position;
}

uint32_t Plan::insert(Node* node) {
  const auto index = static_cast<uint32_t>(tasks_.size());
  if (2 * index >= table_.size()) {
    table_.assign(4 * table_.size(), kNone);
    for (uint32_t i = 0; i < index; ++i) table_[position_of(tasks_[i].node)] = i;
  }
  table_[position_of(node)] = index;
  tasks_.push_back({node, slot_count_, static_cast<uint32_t>(children_.size())});
  slot_count_ += node->outputs.size();
  for (size_t i = 0; i < node->inputs.size(); ++i) children_.push_back(kNone);
  return index;
}

void Plan::add(Node* root) {
  if (find(root) != kNone) return;
  constexpr size_t kUsualNodes = 32;
  tasks_.reserve(kUsualNodes);
  order_.reserve(kUsualNodes);
  children_.reserve(2 * kUsualNodes);
  struct Visit {
    uint32_t task;
    uint32_t next_input;
  };
  SmallVector<Visit, kUsualNodes> stack{{insert(root), 0}};
  while (!stack.empty()) {
    const Task task = tasks_[stack.back().task];
    const uint32_t input = stack.back().next_input++;
    if (input == task.node->inputs.size()) {
      order_.push_back(stack.back().task);
      stack.pop_back();
    } else if (Node* node = task.node->inputs[input].edge.node.get()) {
      uint32_t child = find(node);
      if (child == kNone) {
        child = insert(node);
        stack.push_back({child, 0});
      }
      children_[task.first_child + input] = child;
    }
  }
}

}  // namespace opwright::detail
