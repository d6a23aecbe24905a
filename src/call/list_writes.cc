#include "call/list_writes.h"

#include <algorithm>

#include "core/extents.h"
#include "core/strided.h"
#include "core/tensor_memory.h"
#include "cpu/copy.h"

namespace opwright::detail {
namespace {

struct Written {
  std::string name() const {
    return input->has(kList) ? join(input->name, "[", member, "]") : input->name;
  }

  Extent extent;
  const Tensor* tensor;
  const TensorSpec* input;
  size_t member;
};

// Calls visit(address) for each element.
template <typename Visit>
void for_each_address(const Tensor& tensor, const Visit& visit) {
  Shape shape = tensor.shape();
  IntArray strides = tensor.strides();
  merge_axes(shape, &strides, 1);
  const auto first = reinterpret_cast<uintptr_t>(bytes_of(tensor));
  const auto item = static_cast<int64_t>(size_of(tensor.dtype()));
  for_each_row(shape, strides, 0, tensor.numel(), [&](int64_t offset, int64_t, int64_t length) {
    for (int64_t i = 0; i < length; ++i) visit(first + (offset + i * strides.back()) * item);
  });
}

[[noreturn]] void refuse(const Written& first, const Written& second) {
  throw ValueError(first.name(), " and ", second.name(),
                   " are both written in place, but share memory");
}

// Tensors whose extents overlap may yet interleave, as the columns of a matrix do. So each marks
// the memory of its elements.
void expect_interleaved(Span<Written> group, const Extent& whole) {
  size_t unit = sizeof(double);
  for (const Written& each : group) unit = std::min<size_t>(unit, size_of(each.tensor->dtype()));
  const int shift = __builtin_ctzll(unit);
  std::vector<bool> taken((whole.end - whole.begin) >> shift);
  const auto refuse_at = [&](uintptr_t shared, const Written& second) {
    for (const Written& first : group) {
      const size_t item = size_of(first.tensor->dtype());
      for_each_address(*first.tensor, [&](uintptr_t address) {
        if (shared - address < item) refuse(first, second);
      });
    }
  };
  for (const Written& each : group) {
    expect_writable(each.name().c_str(), *each.tensor);
    const size_t item = size_of(each.tensor->dtype());
    for_each_address(*each.tensor, [&](uintptr_t address) {
      for (uintptr_t at = address; at < address + item; at += unit) {
        auto mark = taken[(at - whole.begin) >> shift];
        if (mark) refuse_at(at, each);
        mark = true;
      }
    });
  }
}

void expect_apart(std::vector<Written> written) {
  std::stable_sort(written.begin(), written.end(),
                   [](const Written& a, const Written& b) { return a.extent < b.extent; });
  for (size_t first = 0, last; first < written.size(); first = last) {
    Extent whole = written[first].extent;
    for (last = first + 1; last < written.size() && whole.overlaps(written[last].extent); ++last) {
      whole.end = std::max(whole.end, written[last].extent.end);
    }
    if (last - first > 1) expect_interleaved({&written[first], last - first}, whole);
  }
}

// A loop reads each element before it writes to the same one. A single tensor is no member's own,
// as every member of a list may read it.
bool is_its_own_target(const Op& op, Span<TensorArgument> inputs, size_t input, size_t member,
                       const IsWritten& is_written) {
  for (size_t i = 0; i < op.outputs.size(); ++i) {
    const TensorSpec& output = op.outputs[i];
    if (!output.has(kInPlace) || output.has(kList) != op.inputs[input].has(kList)) continue;
    const TensorArgument& targets = inputs[output.source];
    if (member >= targets.size() || !targets[member] || !is_written(i, member)) continue;
    if (same_elements(targets[member], inputs[input][member])) return true;
  }
  return false;
}

}  // namespace

bool share_an_element(const Tensor& a, const Tensor& b) {
  if (!overlap(a, b)) return false;
  if (!impl(a).has_dense_data() || !impl(b).has_dense_data() || a.dtype() != b.dtype()) return true;
  const Extent own = elements_of(a);
  const size_t item = size_of(a.dtype());
  std::vector<bool> taken((own.end - own.begin) / item);
  for_each_address(a, [&](uintptr_t address) { taken[(address - own.begin) / item] = true; });
  bool shares = false;
  for_each_address(b, [&](uintptr_t address) {
    shares |= address >= own.begin && address < own.end && taken[(address - own.begin) / item];
  });
  return shares;
}

bool writes_several(const Op& op) {
  if (!op.has(kWritesInPlace)) return false;
  int first = -1;
  for (const TensorSpec& output : op.outputs) {
    if (!output.has(kInPlace)) continue;
    if (output.has(kList) || (first >= 0 && first != output.source)) return true;
    first = output.source;
  }
  return false;
}

std::vector<TensorList> apart_from_writes(const Op& op, Span<TensorArgument> inputs,
                                          const IsWritten& is_written) {
  std::vector<Written> written;
  std::vector<Extent> extents;
  for (size_t i = 0; i < op.outputs.size(); ++i) {
    const TensorSpec& output = op.outputs[i];
    for (size_t member = 0; output.has(kInPlace) && member < inputs[output.source].size();
         ++member) {
      const Tensor& tensor = inputs[output.source][member];
      const Extent extent = elements_of(tensor);
      if (extent.empty() || !is_written(i, member)) continue;
      written.push_back({extent, &tensor, &op.inputs[output.source], member});
      extents.push_back(extent);
    }
  }
  expect_apart(std::move(written));

  const Extents changing(std::move(extents));
  std::vector<TensorList> safe;
  for (size_t i = 0; i < inputs.size(); ++i) {
    TensorList& tensors = safe.emplace_back(inputs[i].begin(), inputs[i].end());
    for (size_t member = 0; member < tensors.size(); ++member) {
      Tensor& tensor = tensors[member];
      if (!tensor || is_its_own_target(op, inputs, i, member, is_written)) continue;
      if (changing.overlaps(elements_of(tensor))) tensor = copy_of(tensor, tensor.place());
    }
  }
  return safe;
}

}  // namespace opwright::detail
