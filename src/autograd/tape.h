// Hearing what a checkpoint's function records and writes.
#pragma once

#include <unordered_set>

#include "opwright/detail/node.h"

namespace opwright::detail {

// For copies and assignments that are not part of the function.
struct Untaped {
  ModeGuard unseen{Mode(kCheckpointing | kWatchingReads | kCheckFinite | kTracing), false};
  ModeGuard no_grad{kNoGrad, true};
};

// A tensor from outside that the function writes to, such as a running mean.
struct WrittenState {
  Tensor target;
  Tensor before;
};

// While one lives, it hears of its thread's new nodes and writes, in place of the one before.
class Tape {
 public:
  // One that `repeats` is for a function's second run.
  explicit Tape(bool repeats);
  Tape(const Tape&) = delete;
  ~Tape();

  static void note_node(Node& node);
  // Throws if the write could not be undone.
  static void note_write(const Op& op, const TensorSpec& spec, const Tensor& target);
  // Whether this node is from before a second run, which must not give it another hook.
  static bool has_been_hooked(const Node* node);

  bool has_made(const Node* node) const { return made_.count(node); }

  std::vector<Ref<Node>> nodes;
  std::vector<WrittenState> states;

 private:
  // With those of the tapes inside it.
  std::unordered_set<const Node*> made_;
  const bool repeats_;
  Tape* before_;
  ModeGuard on_{kCheckpointing, true};
};

}  // namespace opwright::detail
