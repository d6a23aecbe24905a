// Dropping what a function's nodes have saved, and making it again when a pass needs it.
//
// The graph is the usual one, so everything that works on a graph works on this.
#pragma once

#include <map>

#include "autograd/tape.h"

namespace opwright::detail {

// Part of a node, whose saved inputs are the function's tensor arguments.
class Checkpoint {
 public:
  // Runs the function for the first time. `self` is this object.
  void record(Node& self, const TensorList& arguments);
  // Gives what was dropped, in order.
  std::vector<SavedTensor> recompute(const Node& self, const std::vector<SavedTensor>& arguments);

 protected:
  ~Checkpoint() = default;

  // The first gives the tensors that the function returned.
  virtual TensorList run() = 0;
  virtual void run_again(const TensorList& arguments) = 0;
  virtual void assign(const Tensor& target, const Tensor& value) = 0;

 private:
  struct Dropped {
    size_t node;
    size_t position;
    const Op* op;
    MetaTensor meta;
    uint64_t fingerprint;
  };

  void drop_saved(Node& self, const Tape& tape, const TensorList& own);
  std::vector<SavedTensor> find_dropped(const Tape& tape) const;

  uint32_t mode_ = 0;
  std::vector<uint64_t> keys_;
  std::vector<WrittenState> states_;
  std::vector<Dropped> dropped_;
};

// What one pass has made again, and not yet used.
class Recomputed {
 public:
  // All that the node saved, as NodeCall takes it. Once for each node.
  std::vector<SavedTensor> saved_of(Node& node);

 private:
  std::map<const Node*, std::vector<SavedTensor>> by_checkpoint_;
};

}  // namespace opwright::detail
