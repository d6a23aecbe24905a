// Lets an input that gives only its shape be on meta, beside inputs that have data.
#include <algorithm>

#include "core/proxy.h"
#include "core/tensor_memory.h"
#include "cpu/copy.h"
#include "modes/dispatch.h"
#include "opwright/detail/thread_state.h"

namespace opwright::detail {
namespace {

// The first wanted output that reads the input, or null.
const TensorSpec* reader_of(const Invocation& call, const TensorSpec& input) {
  for (size_t i = 0; i < call.op->outputs.size(); ++i) {
    const bool is_wanted =
        !call.op->has(kGradient) || std::count(call.wanted[i].begin(), call.wanted[i].end(), true);
    if (is_wanted && input.is_read_for(i)) return &call.op->outputs[i];
  }
  return nullptr;
}

}  // namespace

bool stand_in_for_meta(Invocation& call) {
  const Op& op = *call.op;
  const TensorSpec *with_data = nullptr, *needed = nullptr;
  Place place;
  bool has_meta = false, is_sharded = false;
  for (size_t i = 0; i < op.inputs.size(); ++i) {
    for (const Tensor& tensor : call.inputs[i]) {
      is_sharded |= tensor && impl(tensor).proxy && !(thread_state().mode & kTracing);
      if (tensor.place() == Place::meta()) {
        has_meta = true;
        if (!needed && reader_of(call, op.inputs[i])) needed = &op.inputs[i];
      } else if (tensor && !with_data && !op.inputs[i].has(kShapeOnly)) {
        with_data = &op.inputs[i], place = tensor.place();
      }
    }
  }
  // On a rank outside the mesh, meta stands for a plain tensor that other ranks hold.
  if (!has_meta || !with_data || (is_sharded && (needed || RunningNode::current()))) return false;
  if (needed) {
    throw ValueError(op.name, ": ", needed->name, " is on meta, but ", with_data->name, " is on ",
                     place, ", and ", reader_of(call, *needed)->name, " needs the elements of ",
                     needed->name);
  }
  for (TensorList& input : call.inputs) {
    for (Tensor& tensor : input) {
      if (tensor.place() != Place::meta()) continue;
      tensor = (tensor.pattern() ? hollow : repeated_zero)(tensor.meta(), place);
    }
  }
  return true;
}

}  // namespace opwright::detail
