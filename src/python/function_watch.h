// What a Function's forward and backward read besides their arguments.
#pragma once

#include <unordered_map>
#include <unordered_set>

#include "autograd/read_watch.h"

namespace opwright::python {

// Tensors that backward can reach through a closure or an attribute, as forward knew them.
using KnownTensors = std::unordered_multimap<const detail::Storage*, detail::SavedTensor>;

// Tensors that forward computed from others with a history, and that have none themselves.
using DerivedTensors = std::unordered_map<const detail::TensorImpl*, Tensor>;

// Keeps those that something else holds too.
void forget_dead(DerivedTensors& derived);

class ForwardWatch final : detail::ReadWatch {
 public:
  struct Findings {
    // Of the tensors that require a gradient, came from outside, and are not arguments.
    std::vector<detail::Edge> hidden;
    KnownTensors known;
    DerivedTensors derived;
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
  void on_detach(const Tensor& source, const Tensor& view) override;
  bool wants_results() const override { return has_read_history_; }
  bool follows(const std::vector<TensorList>& inputs) const override;
  void on_results(const std::vector<TensorList>& results) override;
  void on_new_node(const detail::Node& node) override { own_nodes_.insert(&node); }
  void note_history(const Tensor& tensor);
  void forget_dead_tensors();

  const TensorList& arguments_;
  Findings findings_;
  std::unordered_set<const detail::Node*> own_nodes_;
  size_t known_after_forgetting_ = 0;
  size_t derived_after_forgetting_ = 0;
  bool has_read_history_ = false;
};

class BackwardWatch final : detail::ReadWatch {
 public:
  // `detachable` are the saved tensors that backward may declare constant.
  BackwardWatch(const char* name, const KnownTensors& known, const DerivedTensors& derived,
                TensorList detachable)
      : name_(name), known_(known), derived_(derived), detachable_(std::move(detachable)) {}

  // The tensors with a history whose values were used without it.
  const TensorList& cut_off() const { return cut_off_; }
  bool has_read_derived() const { return has_read_derived_; }

 private:
  void on_read(const Tensor& tensor, detail::Use use, bool writes) override;
  void on_detach(const Tensor& source, const Tensor& view) override;
  void expect_unchanged(const Tensor& tensor, bool writes);
  // The tensor with a history that this one is, or was detached from. Else undefined.
  Tensor origin_of(const Tensor& tensor) const;

  const char* name_;
  const KnownTensors& known_;
  const DerivedTensors& derived_;
  TensorList detachable_;
  // As backward first found it, so that its own writes do not count.
  std::unordered_map<const detail::Storage*, bool> has_changed_;
  // Each view, and its origin.
  std::vector<std::pair<Tensor, Tensor>> detached_;
  TensorList cut_off_;
  bool has_read_derived_ = false;
};

// `gradient`, with a history that raises if a pass needs it for one of `sources`.
Tensor unrecorded_in_hook(const Tensor& gradient, const TensorList& sources);

// For a hook under create_graph.
class HookWatch final : detail::ReadWatch {
 public:
  // The tensors with a history whose values went to Python or to another library.
  const TensorList& exported() const { return exported_; }

 private:
  void on_read(const Tensor& tensor, detail::Use use, bool writes) override;
  void on_detach(const Tensor& source, const Tensor& view) override;

  // Each detached view, and the tensor with a history that it came from.
  std::vector<std::pair<Tensor, Tensor>> origins_;
  TensorList exported_;
};

}  // namespace opwright::python
