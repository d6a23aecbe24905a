// The node behind opwright.checkpoint. opwright/_tensor/checkpoint.py deals with the arguments.
#include "autograd/checkpoint.h"

#include "autograd/notes.h"
#include "python/reachability.h"
#include "python/shutdown.h"
#include "python/values.h"

namespace opwright::python {
namespace {

using namespace detail;

constexpr Op kCheckpoint{"python", "checkpoint"};

// It holds what it calls to run the function again.
class CheckpointNode final : public HoldingNode, public Checkpoint {
 public:
  CheckpointNode(nb::handle first, nb::handle again) : HoldingNode(again), first_(first) {
    op = &kCheckpoint;
    notes_of(*this);
  }

 private:
  TensorList run() override {
    return bridge().tensors({"checkpoint", "the result"}, call_python(first_), false);
  }

  void run_again(const TensorList& arguments) override {
    const nb::gil_scoped_acquire lock;
    const nb::object again = get();
    if (!again) throw RuntimeError("checkpoint: the function cannot run, as Python is exiting");
    call_python(again, to_objects(arguments));
  }

  void assign(const Tensor& target, const Tensor& value) override {
    const nb::gil_scoped_acquire lock;
    bridge().wrap(target)[nb::ellipsis()] = bridge().wrap(value);
  }

  // Lives only during `record`.
  nb::handle first_;
};

void checkpoint(nb::handle arguments, nb::handle first, nb::handle again) {
  auto* node = new CheckpointNode(first, again);
  const Ref<Node> owner(node);
  node->record(*node, bridge().tensors({"checkpoint", "args"}, arguments, false));
}

}  // namespace

void bind_checkpoint(nb::module_& module) { module.def("checkpoint", checkpoint); }

}  // namespace opwright::python
