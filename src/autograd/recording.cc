// Building the graph, and freeing it.
#include <algorithm>

#include "autograd/hooks.h"
#include "autograd/interception.h"
#include "autograd/notes.h"
#include "autograd/read_watch.h"
#include "autograd/saved.h"
#include "autograd/tape.h"
#include "call/primitives.h"
#include "core/extents.h"
#include "core/proxy.h"
#include "core/tensor_memory.h"
#include "cpu/copy.h"
#include "opwright/detail/call.h"
#include "opwright/detail/node.h"

namespace opwright::detail {
namespace {

constexpr uint32_t kHasGradient = kDifferentiable | kZeroGrad;

bool is_tracked(const TensorSpec& spec) { return !spec.has(kShapeOnly) || spec.has(kHasGradient); }

SavedTensor save(const Tensor& tensor, const TensorSpec& spec) {
  if (!spec.has(kSaved)) return {shape_of(tensor)};
  return save_elements(tensor);
}

SavedTensor save_copy(const Tensor& tensor) {
  if (!impl(tensor).proxy) return {copy_of(tensor, tensor.place())};
  const ModeGuard no_grad(kNoGrad, true);
  const ModeGuard unwatched(kWatchingReads, false);
  return {primitives.copy(tensor)};
}

// Calls visit(spec, tensor, is_output) for each tensor whose elements the op overwrites.
template <typename Inputs, typename Visit>
void for_each_written(const Op& op, const Inputs& given, Visit visit) {
  const TensorArgument* inputs = given.begin();
  for (size_t i = 0; i < given.size(); ++i) {
    if (!op.inputs[i].has(kMutated)) continue;
    for (const Tensor& tensor : inputs[i]) {
      if (tensor) visit(op.inputs[i], tensor, nullptr);
    }
  }
  if (!op.has(kWritesInPlace)) return;
  for (const TensorSpec& output : op.outputs) {
    if (!output.has(kInPlace)) continue;
    for (const Tensor& tensor : inputs[output.source]) {
      if (tensor) visit(op.inputs[output.source], tensor, &output);
    }
  }
}

void report_writes(const Op& op, std::initializer_list<TensorArgument> inputs) {
  for_each_written(op, inputs,
                   [&](const TensorSpec& spec, const Tensor& target, const TensorSpec*) {
                     Tape::note_write(op, spec, target);
                   });
}

bool reads_beside_meta(const Op& op, std::initializer_list<TensorArgument> inputs) {
  bool has_meta = false, reads_data = false;
  const TensorSpec* spec = op.inputs.begin();
  for (const TensorArgument& input : inputs) {
    for (const Tensor& tensor : input) {
      const bool is_meta = tensor.place() == Place::meta();
      has_meta |= is_meta;
      reads_data |= tensor && !is_meta && !spec->has(kShapeOnly);
    }
    ++spec;
  }
  return has_meta && reads_data;
}

Extents written_buffers(const Op& op, const SmallVector<TensorArgument, 4>& inputs) {
  std::vector<Extent> buffers;
  for_each_written(op, inputs, [&](const TensorSpec&, const Tensor& target, const TensorSpec*) {
    buffers.push_back(buffer_of(target));
  });
  return Extents(std::move(buffers));
}

}  // namespace

Node::~Node() { delete notes; }

// Frees the nodes behind this one with a list, not by recursion, as graphs can be very deep.
template <>
void destroy<Node>(RefCounted* object) noexcept {
  for (auto* node = static_cast<Node*>(object); node;) {
    Node* next = node->next_to_free;
    const auto let_go = [&](Edge& edge) {
      auto* child = static_cast<Node*>(edge.node.leak());
      if (child && child->release()) child->next_to_free = std::exchange(next, child);
    };
    for (Node::Input& input : node->inputs) let_go(input.edge);
    if (node->notes) {
      std::for_each(node->notes->hidden.begin(), node->notes->hidden.end(), let_go);
      let_go(node->notes->checkpoint);
    }
    delete node;
    node = next;
  }
}

Recording::Recording(const Op& op, std::initializer_list<TensorArgument> inputs) : op_(op) {
  const uint32_t mode = thread_state().mode | process_mode();
  if (mode & kIntercepting) {
    watched_ = mode & kWatchingReads;
    if (watched_) report_inputs(op, inputs);
    intercepted_ = intercepts(op, inputs);
    taped_ = mode & kCheckpointing;
    if (taped_) report_writes(op, inputs);
  }
  if (op.has(kSkipsInputs)) intercepted_ |= reads_beside_meta(op, inputs);
  if (mode & kNoGrad) return;
  bool writes = op.has(kWritesInPlace);
  const TensorSpec* spec = op.inputs.begin();
  for (const TensorArgument& input : inputs) {
    writes |= spec->has(kMutated);
    for (const Tensor& tensor : input) {
      if (!tensor || !is_tracked(*spec)) continue;
      const TensorImpl& self = impl(tensor);
      active_ |= self.requires_grad;
      if (self.storage && self.storage->epoch != self.epoch && !self.detached) {
        throw RuntimeError(op.name, ": ", spec->name,
                           " is a view whose base was changed in place by a recorded op, so its "
                           "gradient would be wrong; take the view again after the change");
      }
    }
    ++spec;
  }
  if (active_ || writes) inputs_.append(inputs.begin(), inputs.end());
  writes_ = writes;
  if (writes) check_writes();
}

void Recording::check_writes() const {
  for_each_written(
      op_, inputs_, [&](const TensorSpec& spec, const Tensor& tensor, const TensorSpec* output) {
        const TensorImpl& self = impl(tensor);
        if (self.requires_grad && (tensor.is_leaf() || !output)) {
          throw RuntimeError(
              op_.name, ": ", spec.name, tensor.is_leaf() ? " is a leaf that" : "",
              " requires a gradient, so it can only be changed in place under no_grad");
        }
        if (output && output->has(kView)) return;
        const bool has_base = self.is_view && self.storage && !self.storage->unique();
        if (has_base && (self.views_graph || (output && active_))) {
          throw RuntimeError(
              op_.name, ": ", spec.name,
              " is a view, and autograd cannot record a write through it on its base; "
              "use the op that is not in place, or no_grad");
        }
      });
}

void Recording::start(Node* fresh) {
  node_ = Ref<Node>(fresh);
  Node& node = *fresh;
  node.op = &op_;
  if (watched_) report_new_node(node);
  const Extents written = writes_ ? written_buffers(op_, inputs_) : Extents();
  for (size_t i = 0; i < inputs_.size(); ++i) {
    const TensorSpec& spec = op_.inputs[i];
    for (const Tensor& tensor : inputs_[i]) {
      node.inputs.resize(node.inputs.size() + 1);
      if (!tensor) continue;
      Node::Input& input = node.inputs.back();
      if (tensor.requires_grad() && is_tracked(spec)) input.edge = impl(tensor).edge;
      if (spec.has(kSaved) && writes_ && written.overlaps(buffer_of(tensor))) {
        input.saved = save_copy(tensor);
      } else if (spec.has(kSaved | kSavedShape)) {
        input.saved = save(tensor, spec);
      }
    }
  }
}

void Recording::finish(std::vector<TensorList>* outputs) {
  if (!node_) return;
  std::vector<TensorPointers> pointers;
  for (TensorList& output : *outputs) pointers.push_back(pointers_to(output));
  const std::vector<OutputArgument> arguments(pointers.begin(), pointers.end());
  attach({arguments.data(), arguments.size()});
}

void Recording::attach(Span<OutputArgument> outputs) {
  Node& node = *node_;
  if (taped_) Tape::note_node(node);
  const TensorSpec* spec = op_.outputs.begin();
  bool has_lists = false;
  for (const OutputArgument& output : outputs) {
    has_lists |= spec->has(kList);
    const bool in_place = op_.has(kWritesInPlace) && spec->has(kInPlace);
    const size_t first_slot = node.outputs.size();
    for (Tensor* tensor : output) {
      const auto slot = static_cast<uint32_t>(node.outputs.size());
      node.outputs.resize(slot + 1);
      if (!tensor || !*tensor) {
        // A gradient that was not wanted is shaped like its input, should zeros be needed for it.
        const size_t member = slot - first_slot;
        if (op_.has(kGradient) && spec->source >= 0 && member < inputs_[spec->source].size()) {
          node.outputs[slot].meta = inputs_[spec->source][member].meta();
        }
        continue;
      }
      // A hand-written function may return a tensor that has a history of its own.
      if (!in_place && !impl(*tensor).unique()) {
        *tensor = tensor->pattern() ? alias(*tensor)
                                    : tensor->as_strided(tensor->shape(), tensor->strides());
      }
      TensorImpl& self = impl(*tensor);
      node.place = self.place;
      node.outputs[slot].meta = self.meta;
      const bool state = op_.is_state(*spec);
      if (state && spec->has(kSaved)) {
        // The op's next call updates it again, and may come before this one's backward.
        node.outputs[slot].saved = save_copy(*tensor);
      } else if (spec->has(kSaved | kSavedShape)) {
        node.outputs[slot].saved = save(*tensor, *spec);
      }
      if (!is_floating(self.meta.dtype()) || state) continue;
      if (in_place && self.edge.node && self.edge.node->notes) move_retainer(self.edge, node, slot);
      self.edge = {node_, slot};
      self.requires_grad = true;
      self.detached = false;
      if (in_place && !spec->has(kView) && self.storage) self.epoch = ++self.storage->epoch;
    }
    ++spec;
  }
  for (const TensorSpec& input : op_.inputs) has_lists |= input.has(kList);
  if (!has_lists) return;
  const auto add_starts = [&](const auto& arguments) {
    node.starts.push_back(0);
    for (const auto& argument : arguments) {
      node.starts.push_back(node.starts.back() + argument.size());
    }
  };
  add_starts(inputs_);
  add_starts(outputs);
}

}  // namespace opwright::detail
