#include "opwright/pattern.h"

#include <algorithm>
#include <climits>
#include <mutex>

#include "core/tensor_memory.h"

namespace opwright {
namespace detail {

struct PatternImpl : RefCounted {
  Layout layout;
  Shape shape;
  std::vector<int64_t> keys;
  DType index_dtype;
  mutable std::once_flag compressed;
  mutable CompressedRows rows;
};

template <>
void destroy<PatternImpl>(RefCounted* object) noexcept {
  delete static_cast<PatternImpl*>(object);
}

}  // namespace detail

Pattern::Pattern(Layout layout, Shape shape, std::vector<int64_t> keys, DType index_dtype)
    : impl_(new detail::PatternImpl) {
  if (layout == Layout::dense) throw ValueError("a pattern needs a sparse layout");
  expect_indices("the index dtype", MetaTensor({}, index_dtype));
  const int64_t count = numel_of(shape);
  const auto out_of_order = std::adjacent_find(keys.begin(), keys.end(), std::greater_equal<>());
  if (out_of_order != keys.end() || (!keys.empty() && (keys[0] < 0 || keys.back() >= count))) {
    throw ValueError("a pattern's keys must rise, and lie within the shape ", shape);
  }
  const auto is_long = [](int64_t size) { return size > INT_MAX; };
  if (index_dtype == DType::int32 &&
      (is_long(keys.size()) || std::any_of(shape.begin(), shape.end(), is_long))) {
    index_dtype = DType::int64;
  }
  impl_->layout = layout;
  impl_->shape = std::move(shape);
  impl_->keys = std::move(keys);
  impl_->index_dtype = index_dtype;
}

const detail::PatternImpl& Pattern::self() const {
  if (!impl_) throw TypeError("a sparse tensor is needed, but this one is dense");
  return *impl_;
}

Layout Pattern::layout() const { return self().layout; }
const Shape& Pattern::shape() const { return self().shape; }
const std::vector<int64_t>& Pattern::keys() const { return self().keys; }
DType Pattern::index_dtype() const { return self().index_dtype; }

const CompressedRows& Pattern::rows() const {
  const detail::PatternImpl& pattern = self();
  std::call_once(pattern.compressed, [&] {
    const AxisSplit split = split_at_axis(pattern.shape, -1);
    CompressedRows rows{std::vector<int64_t>(split.outer + 1), pattern.keys};
    int64_t next = 0;
    for (int64_t row = 0; row < split.outer; ++row) {
      for (; next < size() && rows.columns[next] < (row + 1) * split.size; ++next) {
        rows.columns[next] -= row * split.size;
      }
      rows.starts[row + 1] = next;
    }
    pattern.rows = std::move(rows);
  });
  return pattern.rows;
}

bool Pattern::same_positions(const Pattern& other) const {
  if (impl_.get() == other.impl_.get()) return true;
  return impl_ && other && shape() == other.shape() && keys() == other.keys();
}

MetaTensor::MetaTensor(Shape shape, DType dtype, Pattern pattern)
    : shape_(std::move(shape)), pattern_(std::move(pattern)), dtype_(dtype) {
  if (!pattern_) return;
  layout_ = pattern_.layout();
  const Shape& leading = pattern_.shape();
  if (leading.size() > shape_.size() ||
      !std::equal(leading.begin(), leading.end(), shape_.begin())) {
    throw ValueError("a pattern of shape ", leading, " does not fit the shape ", shape_);
  }
}

Shape MetaTensor::values_shape() const {
  Shape shape{pattern_.size()};
  shape.append(shape_.begin() + pattern_.rank(), shape_.end());
  return shape;
}

Tensor Tensor::values() const {
  const MetaTensor dense(meta().values_shape(), dtype());
  return detail::relabel(*this, dense);
}

}  // namespace opwright
