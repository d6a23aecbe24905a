#include "core/extents.h"

#include <algorithm>

#include "core/tensor_memory.h"

namespace opwright::detail {

Extent buffer_of(const Tensor& tensor) {
  if (!tensor || !impl(tensor).storage) return {};
  const Storage& storage = *impl(tensor).storage;
  const auto begin = reinterpret_cast<uintptr_t>(storage.data);
  return {tensor.place().index(), begin, begin + std::max<size_t>(storage.bytes, 1)};
}

Extent elements_of(const Tensor& tensor) {
  if (!tensor || tensor.numel() == 0 || !impl(tensor).data) return {};
  if (tensor.pattern()) return buffer_of(tensor);
  const Reach reach = tensor.is_contiguous() ? Reach{0, tensor.numel() - 1}
                                             : reach_of(tensor.shape(), tensor.strides());
  const auto first = reinterpret_cast<uintptr_t>(impl(tensor).data);
  const auto item = static_cast<int64_t>(size_of(tensor.dtype()));
  return {tensor.place().index(), first + reach.low * item, first + (reach.high + 1) * item};
}

bool overlap(const Tensor& a, const Tensor& b) {
  if (!shares_memory(a, b)) return false;
  return impl(a).proxy || impl(b).proxy || elements_of(a).overlaps(elements_of(b));
}

Extents::Extents(std::vector<Extent> extents) : merged_(std::move(extents)) {
  std::sort(merged_.begin(), merged_.end());
  size_t kept = 0;
  for (const Extent& extent : merged_) {
    if (kept > 0 && merged_[kept - 1].overlaps(extent)) {
      merged_[kept - 1].end = std::max(merged_[kept - 1].end, extent.end);
    } else if (!extent.empty()) {
      merged_[kept++] = extent;
    }
  }
  merged_.resize(kept);
}

bool Extents::overlaps(const Extent& extent) const {
  const auto after = std::lower_bound(merged_.begin(), merged_.end(), extent);
  return (after != merged_.end() && after->overlaps(extent)) ||
         (after != merged_.begin() && after[-1].overlaps(extent));
}

}  // namespace opwright::detail
