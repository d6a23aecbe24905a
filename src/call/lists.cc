// Lists of tensors, as generated code sizes, converts and boxes them.
#include <algorithm>

#include "opwright/detail/call.h"

namespace opwright::detail {

MetaTensorList metas_of(const TensorList& tensors) {
  MetaTensorList metas;
  metas.reserve(tensors.size());
  for (const Tensor& tensor : tensors) metas.push_back(tensor.meta());
  return metas;
}

TensorPointers pointers_to(TensorList& tensors) {
  TensorPointers pointers;
  pointers.reserve(tensors.size());
  for (Tensor& tensor : tensors) pointers.push_back(&tensor);
  return pointers;
}

bool any_wanted(const TensorPointers& pointers) {
  return std::any_of(pointers.begin(), pointers.end(), [](Tensor* tensor) { return tensor; });
}

void store_wanted(const Op& op, const TensorList& tensors, const TensorPointers& pointers) {
  expect_pointers(op, "the list of gradients", pointers.size(), tensors.size());
  for (size_t i = 0; i < pointers.size(); ++i) {
    if (pointers[i]) *pointers[i] = tensors[i];
  }
}

size_t list_size(const Op& op, const char* output, int64_t size) {
  constexpr int64_t kLimit = 1 << 22;
  if (size >= 0 && size <= kLimit) return size;
  throw ValueError(op.name, ": ", output, " can hold 0 to ", kLimit,
                   " tensors, but the arguments ask for ", size);
}

int64_t length_of_required(const Op& op, const char* input, const TensorList& list) {
  if (!list.empty()) return static_cast<int64_t>(list.size());
  throw ValueError(op.name, ": ", input, " gives the length of an output, so it cannot be None");
}

int64_t element_at(const Op& op, const IntArray& values, int64_t index) {
  if (index >= 0 && index < static_cast<int64_t>(values.size())) return values[index];
  throw IndexError(op.name, ": index ", index, " is out of range for ", values);
}

int64_t quotient(const Op& op, int64_t a, int64_t b) {
  if (b == 0) throw ValueError(op.name, ": the arguments make a size divide by zero");
  return b == -1 ? -a : a / b;
}

void expect_pointers(const Op& op, const char* output, size_t pointers, size_t size) {
  if (pointers == 0 || pointers == size) return;
  throw ValueError(op.name, ": ", output, " has ", size, " members, but ", pointers,
                   " were asked for");
}

std::vector<TensorList> box(std::initializer_list<TensorArgument> outputs) {
  std::vector<TensorList> boxed;
  for (const TensorArgument& output : outputs) boxed.emplace_back(output.begin(), output.end());
  return boxed;
}

}  // namespace opwright::detail
