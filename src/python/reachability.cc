// Follows references from the held objects, through Python's objects, tensors and nodes, and counts
// them. Whatever has a reference that was not found is alive, and so is all that it leads to.
#include "python/reachability.h"

#include <unordered_map>

#include "autograd/hooks.h"
#include "autograd/saved.h"

namespace opwright::python {
namespace {

using namespace detail;

// So that frequent collections stay short beside a long graph. The rest waits for an older one.
constexpr size_t kMostReferences[HeldObject::kGenerations] = {10'000, 100'000, SIZE_MAX};

class Search {
 public:
  explicit Search(const CollectionScope& scope) : scope_(scope) {
    for (int generation = 0; generation <= scope.generation; ++generation) {
      for (const HeldObject* holder : HeldObject::of_generation(generation)) {
        reach(holder->peek().ptr(), 0);
      }
    }
    links_.clear();
    for (size_t next = 0; next < ready_.size() && seen_ < kMostReferences[scope.generation];) {
      open(ready_[next++]);
    }
    spread_life();
  }

  HeldObject::Set unreachable() const {
    HeldObject::Set found;
    for (const auto& [holder, owner] : owned_) {
      if (!vertices_[owner].alive) found.insert(holder);
    }
    return found;
  }

 private:
  enum class Kind { object, tensor, node, storage };
  struct Vertex {
    Kind kind;
    void* address;
    int64_t unexplained;  // references that have not been found
    size_t first_link = 0;
    size_t end_link = 0;
    bool alive = false;
  };

  void link(Kind kind, void* address, int64_t references, int found) {
    const auto [entry, is_new] = indices_.try_emplace(address, vertices_.size());
    if (is_new) vertices_.push_back({kind, address, references});
    const int64_t unexplained = vertices_[entry->second].unexplained -= found;
    links_.push_back(entry->second);
    // Ours form no cycle among themselves. One with an unknown owner may be in use by a thread
    // that does not hold the interpreter's lock, so it is not looked into.
    if (kind == Kind::object ? is_new : unexplained == 0) ready_.push_back(entry->second);
  }

  bool is_in_scope(PyObject* object) const {
    if (Py_TYPE(object) == reinterpret_cast<PyTypeObject*>(tensor_type.ptr())) return true;
    if (own_constants_of(object) || root_of_finish(object)) return true;
    // Python does not track a dict or a tuple of nothing but tensors.
    if (!PyObject_GC_IsTracked(object)) {
      return PyDict_CheckExact(object) || PyTuple_CheckExact(object);
    }
    return (scope_.listed.count(object) > 0) != scope_.is_full();
  }

  void reach(PyObject* object, int found) {
    ++seen_;
    if (is_in_scope(object)) link(Kind::object, object, Py_REFCNT(object), found);
  }

  template <typename Counted>
  void reach(Kind kind, Counted* counted) {
    ++seen_;
    if (counted) link(kind, counted, counted->references(), 1);
  }

  void reach_held(HeldObject* holder, size_t owner) {
    if (!holder || !holder->peek()) return;
    owned_.emplace_back(holder, owner);
    reach(holder->peek().ptr(), holder->references());
  }

  void reach_saved(const SavedTensor& saved) {
    TensorImpl* self = TensorAccess::get(saved.tensor);
    if (self && self->storage && holder_of(*self->storage)) reach(Kind::tensor, self);
  }

  void open_object(PyObject* object) {
    if (nb::handle(object).type().is(tensor_type)) {
      if (nb::inst_ready(object)) reach(Kind::tensor, TensorAccess::get(*as_tensor(object)));
      return;
    }
    if (const TensorList* constants = own_constants_of(object)) {
      for (const Tensor& each : *constants) reach(Kind::tensor, TensorAccess::get(each));
      return;
    }
    if (Node* root = root_of_finish(object)) return reach(Kind::node, root);
    const visitproc visit = [](PyObject* member, void* self) {
      static_cast<Search*>(self)->reach(member, 1);
      return 0;
    };
    void* traverse = PyType_GetSlot(Py_TYPE(object), Py_tp_traverse);
    if (traverse) reinterpret_cast<traverseproc>(traverse)(object, visit, this);
  }

  void open_tensor(const TensorImpl& self) {
    reach(Kind::node, self.edge.node.get());
    if (self.storage && holder_of(*self.storage)) reach(Kind::storage, self.storage.get());
  }

  void open_node(Node& node, size_t index) {
    for (const Node::Input& input : node.inputs) reach(Kind::node, input.edge.node.get());
    for_each_saved(node, [&](const SavedTensor& saved) { reach_saved(saved); });
    if (!node.notes) return;
    reach(Kind::node, node.notes->checkpoint.node.get());
    for (const Edge& hidden : node.notes->hidden) reach(Kind::node, hidden.node.get());
    if (auto* holding = dynamic_cast<HoldingNode*>(&node)) {
      reach_held(holding, index);
      for (const SavedTensor* saved : holding->other_saved()) reach_saved(*saved);
    }
    for (uint32_t slot = 0; slot < node.outputs.size(); ++slot) {
      for (const auto& hook : hooks_of(node, slot)) {
        reach_held(dynamic_cast<HeldObject*>(hook.get()), index);
      }
    }
  }

  void open(size_t index) {
    void* address = vertices_[index].address;
    vertices_[index].first_link = links_.size();
    switch (vertices_[index].kind) {
      case Kind::object:
        open_object(static_cast<PyObject*>(address));
        break;
      case Kind::tensor:
        open_tensor(*static_cast<TensorImpl*>(address));
        break;
      case Kind::node:
        open_node(*static_cast<Node*>(address), index);
        break;
      case Kind::storage:
        reach_held(holder_of(*static_cast<Storage*>(address)), index);
    }
    vertices_[index].end_link = links_.size();
  }

  void spread_life() {
    std::vector<size_t> pending;
    for (size_t index = 0; index < vertices_.size(); ++index) {
      if (vertices_[index].unexplained != 0) pending.push_back(index);
    }
    while (!pending.empty()) {
      Vertex& vertex = vertices_[pending.back()];
      pending.pop_back();
      if (std::exchange(vertex.alive, true)) continue;
      pending.insert(pending.end(), links_.begin() + vertex.first_link,
                     links_.begin() + vertex.end_link);
    }
  }

  const CollectionScope& scope_;
  std::vector<Vertex> vertices_;
  std::unordered_map<void*, size_t> indices_;
  std::vector<size_t> links_;
  // The vertices to open, nearest first.
  std::vector<size_t> ready_;
  // Each holder that was found, with the vertex of its owner.
  std::vector<std::pair<HeldObject*, size_t>> owned_;
  size_t seen_ = 0;
};

}  // namespace

HeldObject::Set find_unreachable_holders(const CollectionScope& scope) {
  return Search(scope).unreachable();
}

}  // namespace opwright::python
