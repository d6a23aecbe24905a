// Lets an input that gives only its shape be on meta, beside inputs that have data.
#include <algorithm>

#include "core/tensor_memory.h"
#include "cpu/copy.h"
#include "modes/dispatch.h"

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
  const TensorSpec* with_data = nullptr;
  Place place;
  for (size_t i = 0; i < op.inputs.size(); ++i) {
    for (const Tensor& tensor : call.inputs[i]) {
      if (!tensor || tensor.place() == Place::meta() || op.inputs[i].has(kShapeOnly)) continue;
      if (!with_data) with_data = &op.inputs[i], place = tensor.place();
    }
  }
  bool has_changed = false;
  for (size_t i = 0; with_data && i < op.inputs.size(); ++i) {
    for (Tensor& tensor : call.inputs[i]) {
      if (tensor.place() != Place::meta()) continue;
      if (const TensorSpec* reader = reader_of(call, op.inputs[i])) {
        throw ValueError(op.name, ": ", op.inputs[i].name, " is on meta, but ", with_data->name,
                         " is on ", place, ", and ", reader->name, " needs the elements of ",
                         op.inputs[i].name);
      }
      tensor = (tensor.pattern() ? hollow : repeated_zero)(tensor.meta(), place);
      has_changed = true;
    }
  }
  return has_changed;
}

}  // namespace opwright::detail
