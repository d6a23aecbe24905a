// The autograd graph: nodes, how an eager function records one, and how the engine calls one.
#pragma once

#include <tuple>

#include "opwright/detail/op.h"
#include "opwright/detail/thread_state.h"

namespace opwright::detail {

class NodeCall;
struct NodeNotes;

// Holds the data but none of the history, so that no graph can own itself.
struct SavedTensor {
  Tensor tensor;
  // For one whose elements a checkpoint has dropped: its number there, from 1.
  uint64_t version = 0;
  // Of its elements, if another library could write to them when it was saved. Else 0.
  uint64_t fingerprint = 0;
};

// One recorded call. This class stands for an op with no backward entry; the generator derives one
// for each entry, which adds the attributes. Lists take one slot for each member.
class Node : public RefCounted, public Pooled {
 public:
  struct Input {
    Edge edge;
    SavedTensor saved;
  };
  struct Output {
    MetaTensor meta;
    SavedTensor saved;
  };

  virtual ~Node();
  virtual void apply(NodeCall&) {}

  // The first slot of an argument. One past the last argument gives the slot count.
  size_t input_slot(size_t index) const { return starts.empty() ? index : starts[index]; }
  size_t output_slot(size_t index) const {
    return starts.empty() ? index : starts[op->inputs.size() + 1 + index];
  }

  const Op* op = nullptr;  // null for a leaf
  SmallVector<Input, 2> inputs;
  SmallVector<Output, 1> outputs;
  std::vector<uint32_t> starts;  // empty unless the op has lists
  Node* next_to_free = nullptr;
  NodeNotes* notes = nullptr;  // owned; most nodes have none
  Place place;
  bool released = false;
};

template <typename... Attributes>
struct NodeWith : Node {
  explicit NodeWith(const Attributes&... values) : attributes(values...) {}
  std::tuple<Attributes...> attributes;
};

// Records one call of an eager function, if an input requires a gradient.
class Recording {
 public:
  // Throws if autograd could not follow the call.
  Recording(const Op& op, std::initializer_list<TensorArgument> inputs);

  explicit operator bool() const { return active_; }
  // Before the op runs, as an in-place op overwrites what the node saves.
  void start(Node* fresh);
  void finish(std::initializer_list<OutputArgument> outputs) {
    if (node_) attach({outputs.begin(), outputs.size()});
  }
  void finish(std::vector<TensorList>* outputs);

  // Whether a mode wants to see the call. If so, `redirect` takes the place of the function's rest.
  bool intercepted() const { return intercepted_; }
  template <typename Result = void, typename... Arguments>
  [[gnu::cold, gnu::noinline]] Result redirect(const Arguments&... arguments) {
    const std::initializer_list<Value> values{Value(arguments)...};
    std::vector<TensorList> outputs = run_modes(values.begin());
    if constexpr (!std::is_void_v<Result>) return Unboxed<Result>::from(outputs.data());
  }

 private:
  std::vector<TensorList> run_modes(const Value* arguments);
  void check_writes() const;
  void attach(Span<OutputArgument> outputs);

  const Op& op_;
  SmallVector<TensorArgument, 4> inputs_;
  Ref<Node> node_;
  bool active_ = false;
  bool intercepted_ = false;
  bool writes_ = false;
  bool watched_ = false;
  bool taped_ = false;
};

// What a node sees while it runs. Every index is a position in the forward function.
class NodeCall {
 public:
  struct Result {
    Tensor gradient;
    bool wanted = false;
  };

  // `saved`, unless null, stands for what the node saved: its inputs, its outputs, then any others.
  NodeCall(Node& node, const SavedTensor* saved, const Tensor* incoming, Result* results)
      : node_(node),
        saved_(saved),
        incoming_(incoming),
        results_(results),
        mode_(thread_state().mode | (process_mode() & kSharding)) {}

  // Whether to call the eager gradient function in place of the plain API.
  bool eager() const { return mode_ != kNoGrad; }

  Tensor input(size_t index) const;
  Tensor output(size_t index) const;
  TensorList input_list(size_t index) const;
  TensorList output_list(size_t index) const;
  // One of those in the node's notes.
  const SavedTensor& other_saved(size_t index) const;

  // Zeros if no gradient has reached that output.
  Tensor output_grad(size_t index) const;
  TensorList output_grad_list(size_t index) const;
  // Undefined, or empty, if none has.
  Tensor optional_output_grad(size_t index) const { return incoming_[node_.output_slot(index)]; }
  TensorList optional_output_grad_list(size_t index) const;
  // Whether a gradient has reached an output with this flag.
  bool reached(TensorFlag flag) const;
  bool reached_output(size_t index) const;

  // Null if that gradient is not wanted.
  Tensor* input_grad(size_t index) const;
  TensorPointers input_grad_list(size_t index) const;
  // For a gradient that is `gradient` itself: hands it on without a copy, if it fits.
  void pass_through(size_t index, const Tensor& gradient);
  bool wants_more() const;
  // Puts the gradients so far aside; those that follow are added to them.
  void start_addend();
  const TensorList& addends() const { return addends_; }

 private:
  Tensor unpack(const SavedTensor& saved, const char* name, const Edge& edge) const;
  Tensor unpack_input(size_t slot, const char* name) const;
  Tensor unpack_output(size_t slot, const char* name) const;
  Tensor incoming_or_zeros(size_t slot) const;

  Node& node_;
  const SavedTensor* saved_;
  const Tensor* incoming_;
  Result* results_;
  uint32_t mode_;
  TensorList addends_;
};

// Whether a gradient function should run its composite rule although it records nothing.
inline bool prefers_rules() { return (thread_state().mode & kCompositeGradients) != 0; }

}  // namespace opwright::detail
