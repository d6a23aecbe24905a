#include "python/function_watch.h"

#include <algorithm>

#include "autograd/saved.h"

namespace opwright::python {
namespace {

using namespace detail;

// Up to this many known tensors, the dead are dropped at each op, so that they hold no memory.
constexpr size_t kFewTensors = 32;

bool same_edge(const Edge& a, const Edge& b) {
  return a.node.get() == b.node.get() && a.slot == b.slot;
}

bool is_among(const Tensor& tensor, const TensorList& tensors) {
  return std::any_of(tensors.begin(), tensors.end(),
                     [&](const Tensor& each) { return same_tensor(each, tensor); });
}

const Storage* storage_of(const Tensor& tensor) {
  return tensor ? impl(tensor).storage.get() : nullptr;
}

template <typename Map, typename IsDead>
void forget_if(Map& tensors, const IsDead& is_dead) {
  // Freed afterwards, as freeing imported memory may run code that calls an op.
  std::vector<typename Map::node_type> dead;
  for (auto each = tensors.begin(); each != tensors.end();) {
    const auto entry = each++;
    if (is_dead(*entry->first)) dead.push_back(tensors.extract(entry));
  }
}

}  // namespace

void forget_dead(DerivedTensors& derived) {
  forget_if(derived, [](const TensorImpl& each) { return each.unique(); });
}

void ForwardWatch::on_read(const Tensor& tensor, Use use, bool writes) {
  if (use != Use::compared && !writes) note_history(tensor);
  if (use == Use::outside && is_floating(tensor.dtype())) {
    const bool is_constant = !tensor.requires_grad() && is_among(tensor, arguments_);
    findings_.left_opwright |= has_read_history_ && !is_constant;
  }

  DerivedTensors& derived = findings_.derived;
  if (derived.size() <= kFewTensors || derived.size() > 2 * derived_after_forgetting_) {
    forget_dead(derived);
    derived_after_forgetting_ = derived.size();
  }
  KnownTensors& known = findings_.known;
  if (known.size() <= kFewTensors || known.size() > 2 * known_after_forgetting_) {
    forget_dead_tensors();
  }
  const Storage* storage = storage_of(tensor);
  const auto has_storage = [&](const Tensor& each) { return storage_of(each) == storage; };
  if (writes) {
    known.erase(storage);
  } else if (storage && !known.count(storage) &&
             std::none_of(arguments_.begin(), arguments_.end(), has_storage)) {
    known.emplace(storage, save_elements(tensor));
  }
}

void ForwardWatch::on_detach(const Tensor& source, const Tensor& view) {
  has_read_history_ |= source.requires_grad();
  if (source.requires_grad() || findings_.derived.count(&impl(source))) on_results({{view}});
}

bool ForwardWatch::follows(const std::vector<TensorList>& inputs) const {
  const auto is_followed = [&](const Tensor& each) {
    return each && (each.requires_grad() || findings_.derived.count(&impl(each)));
  };
  return findings_.left_opwright ||
         std::any_of(inputs.begin(), inputs.end(), [&](const TensorList& input) {
           return std::any_of(input.begin(), input.end(), is_followed);
         });
}

void ForwardWatch::on_results(const std::vector<TensorList>& results) {
  for (const TensorList& result : results) {
    for (const Tensor& each : result) {
      if (!each || each.requires_grad() || !is_floating(each.dtype())) continue;
      findings_.derived.emplace(&impl(each), each);
    }
  }
}

void ForwardWatch::note_history(const Tensor& tensor) {
  if (!tensor.requires_grad()) return;
  has_read_history_ = true;
  const Edge& edge = impl(tensor).edge;
  const auto is_same = [&](const Edge& other) { return same_edge(edge, other); };
  const auto passes_it = [&](const Tensor& each) { return each && is_same(impl(each).edge); };
  std::vector<Edge>& hidden = findings_.hidden;
  if (!own_nodes_.count(edge.node.get()) &&
      std::none_of(arguments_.begin(), arguments_.end(), passes_it) &&
      std::none_of(hidden.begin(), hidden.end(), is_same)) {
    hidden.push_back(edge);
  }
}

void ForwardWatch::forget_dead_tensors() {
  forget_if(findings_.known,
            [](const Storage& each) { return each.references() == saves_of(each); });
  known_after_forgetting_ = findings_.known.size();
}

ForwardWatch::Findings ForwardWatch::finish(const TensorList& results, const TensorList& kept) {
  forget_dead(findings_.derived);
  forget_dead_tensors();
  for (const Tensor& result : results) {
    note_history(result);
    // The caller may change these, and the node is not to keep their memory.
    findings_.known.erase(storage_of(result));
  }
  for (const Tensor& tensor : kept) {
    if (storage_of(tensor)) findings_.known.emplace(storage_of(tensor), save_elements(tensor));
    findings_.keeps_own_history |= own_nodes_.count(impl(tensor).edge.node.get()) > 0;
  }
  return std::move(findings_);
}

void BackwardWatch::on_read(const Tensor& tensor, Use use, bool writes) {
  expect_unchanged(tensor, writes);
  has_read_derived_ |= use != Use::compared && !writes && derived_.count(&impl(tensor));
  if (use == Use::compared || (use == Use::recorded && detached_.empty())) return;
  const Tensor origin = origin_of(tensor);
  const bool follows = use == Use::recorded && same_tensor(origin, tensor);
  if (origin && !follows && !is_among(origin, cut_off_)) cut_off_.push_back(origin);
}

void BackwardWatch::on_detach(const Tensor& source, const Tensor& view) {
  if (is_among(source, detachable_)) return;
  if (Tensor origin = origin_of(source)) detached_.emplace_back(view, std::move(origin));
}

Tensor BackwardWatch::origin_of(const Tensor& tensor) const {
  for (const auto& [view, origin] : detached_) {
    if (same_tensor(view, tensor)) return origin;
  }
  return tensor.requires_grad() ? tensor : Tensor();
}

void BackwardWatch::expect_unchanged(const Tensor& tensor, bool writes) {
  const auto [first, end] = known_.equal_range(storage_of(tensor));
  if (first == end) return;
  const auto [entry, is_new] = has_changed_.try_emplace(first->first);
  if (is_new) {
    entry->second =
        std::any_of(first, end, [](const auto& each) { return has_changed(each.second); });
  }
  // Backward may add to a counter that others add to.
  if (!entry->second || writes) return;
  throw RuntimeError(name_, ".backward reads a tensor of shape ", tensor.shape(),
                     " that has been modified in place since forward used it or kept it in ctx; "
                     "keep a copy, from ops.assign");
}

void HookWatch::on_read(const Tensor& tensor, Use use, bool) {
  if (use != Use::outside) return;
  if (tensor.requires_grad()) exported_.push_back(tensor);
  for (const auto& [view, origin] : origins_) {
    if (same_tensor(view, tensor)) exported_.push_back(origin);
  }
}

void HookWatch::on_detach(const Tensor& source, const Tensor& view) {
  if (source.requires_grad()) origins_.emplace_back(view, source);
}

}  // namespace opwright::python
