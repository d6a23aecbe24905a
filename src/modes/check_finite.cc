// Stops at the first op whose result holds a NaN or an infinity.
#include <algorithm>
#include <cmath>

#include "autograd/notes.h"
#include "core/backends.h"
#include "cpu/copy.h"
#include "modes/dispatch.h"

namespace opwright::detail {
namespace {

template <typename T>
std::string describe_first_fault(const Tensor& packed) {
  const T* begin = packed.data<T>();
  const T* end = begin + packed.numel();
  const T* fault = std::find_if(begin, end, [](T value) { return !std::isfinite(value); });
  if (fault == end) return "";
  IntArray index(packed.rank());
  int64_t position = fault - begin;
  for (size_t axis = index.size(); axis-- > 0; position /= packed.shape()[axis]) {
    index[axis] = position % packed.shape()[axis];
  }
  return join(std::isnan(*fault) ? "nan" : *fault > 0 ? "inf" : "-inf", " at index ", index);
}

// Such as "nan at index [1, 2]". Empty if all elements are finite.
std::string describe_first_fault(const Tensor& tensor) {
  if (!is_floating(tensor.dtype()) || !impl(tensor).data) return "";
  if (tensor.pattern()) {
    const std::string fault = describe_first_fault(tensor.values());
    return fault.empty() ? fault : fault + " of its values";
  }
  if (is_device(tensor.place()) && backend_of(tensor.place()).is_surely_finite(tensor)) return "";
  const Tensor packed =
      Context().contiguous(moved_to(tensor, Place::cpu()), widened(tensor.dtype()));
  return packed.dtype() == DType::float32 ? describe_first_fault<float>(packed)
                                          : describe_first_fault<double>(packed);
}

// Such as "out has nan at index [0]". Looks at the tensors that the op mutates, or at the others.
std::string describe_first_fault(Span<TensorSpec> specs, const TensorLists& tensors,
                                 bool mutated = false) {
  for (size_t i = 0; i < specs.size(); ++i) {
    // Intermediates are the op's own business, and may hold infinities on purpose.
    if (specs[i].has(kIntermediate | kShapeOnly) || specs[i].has(kMutated) != mutated) continue;
    for (size_t member = 0; member < tensors[i].size(); ++member) {
      const std::string fault = describe_first_fault(tensors[i][member]);
      if (fault.empty()) continue;
      return join(specs[i].name, specs[i].has(kList) ? join("[", member, "]") : "", " has ", fault);
    }
  }
  return "";
}

}  // namespace

void note_origin(const TensorLists& outputs) {
  for (const TensorList& output : outputs) {
    for (const Tensor& tensor : output) {
      if (tensor.is_leaf() || !describe_caller) continue;
      std::string& origin = notes_of(*impl(tensor).edge.node).origin;
      if (origin.empty()) origin = describe_caller();
    }
  }
}

std::string (*describe_caller)() = nullptr;

TensorLists check_finite(const Invocation& call) {
  const Op& op = *call.op;
  // A composite rule may make a NaN in a branch that it then leaves out.
  const ModeGuard off(kCheckFinite, false);
  TensorLists outputs = call.call();
  const std::string fault = describe_first_fault(op.outputs, outputs);
  if (!fault.empty()) {
    const std::string given =
        op.has(kWritesInPlace) ? "" : describe_first_fault(op.inputs, call.inputs);
    throw NonFiniteError(op.name, ": the output ", fault, given.empty() ? "" : "; the input ",
                         given);
  }
  const std::string updated = describe_first_fault(op.inputs, call.inputs, true);
  if (!updated.empty()) throw NonFiniteError(op.name, ": the updated input ", updated);
  note_origin(outputs);
  return outputs;
}

}  // namespace opwright::detail
