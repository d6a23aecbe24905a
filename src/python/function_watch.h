// What a Function's forward and backward read besides their arguments.
#pragma once

#include <unordered_map>
#include <unordered_set>

#include "autograd/read_watch.h"

namespace opwright::python {

// Tensors that backward can reach through a closure or an attribute, as forward knew them.
using KnownTensors = std::unordered_multimap<const detail::Storage*, detail::SavedTensor>;

class ForwardWatch final : detail::ReadWatch {
 public:
  struct Findings {
    // Of the tensors that require a gradient, came from outside, and are not arguments.
    std::vector<detail::Edge> hidden;
    KnownTensors known;
    // Whether Python was given elements that may depend on an input.
    bool left_opwright = false;
    // Whether the ctx holds a tensor whose history began in forward.
    bool keeps_own_history = false;
  };

  explicit ForwardWatch(const TensorList& arguments) : arguments_(arguments) {}

  // `kept` are the tensors that the ctx holds.
  Findings finish(const TensorList& results, const TensorList& kept);

 private:
  void on_read(const Tensor& tensor, detail::Use use, bool writes) override;
  void on_detach(const Tensor& source, const Tensor&) override {
    has_read_history_ |= source.requires_grad();
  }
  void on_new_node(const detail::Node& node) override { own_nodes_.insert(&node); }
  void note_history(const Tensor& tensor);
  void forget_dead_tensors();

  const TensorList& arguments_;
  Findings findings_;
  std::unordered_set<const detail::Node*> own_nodes_;
  size_t known_after_forgetting_ = 0;
  bool has_read_history_ = false;
};

class BackwardWatch final : detail::ReadWatch {
 public:
  // `detachable` are the saved tensors that backward may declare constant.
  BackwardWatch(const char* name, const KnownTensors& known, TensorList detachable)
      : name_(name), known_(known), detachable_(std::move(detachable)) {}

  // The tensors with a history whose values were used without it.
  const TensorList& cut_off() const { return cut_off_; }

 private:
  void on_read(const Tensor& tensor, detail::Use use, bool writes) override;
  void on_detach(const Tensor& source, const Tensor& view) override;
  void expect_unchanged(const Tensor& tensor, bool writes);
  // The tensor with a history that this one is, or was detached from. Else undefined.
  Tensor origin_of(const Tensor& tensor) const;

  const char* name_;
  const KnownTensors& known_;
  TensorList detachable_;
  // As backward first found it, so that its own writes do not count.
  std::unordered_map<const detail::Storage*, bool> has_changed_;
  // Each view, and its origin.
  std::vector<std::pair<Tensor, Tensor>> detached_;
  TensorList cut_off_;
};

}  // namespace opwright::python
