// For kernels that work along one axis: they are written for contiguous rows, and any other axis
// is first moved to the end.
#pragma once

#include "ops/common/lanes.h"
#include "opwright/kernel.h"

namespace opwright::support {

// A view with `axis` last.
inline Tensor axis_last(const Tensor& tensor, int64_t axis) {
  axis = normalize_axis(axis, tensor.rank());
  if (axis >= tensor.rank() - 1) return tensor;
  Shape shape = tensor.shape();
  IntArray strides = tensor.strides();
  for (IntArray* values : {&shape, &strides}) {
    values->push_back((*values)[axis]);
    values->erase(values->begin() + axis);
  }
  return tensor.as_strided(shape, strides);
}

template <typename T>
class Rows {
 public:
  Rows(const Context& ctx, const Tensor& tensor, int64_t axis)
      : rows_(ctx.contiguous(axis_last(tensor, axis))),
        data(rows_.data<T>()),
        length(rows_.rank() ? rows_.shape().back() : 1),
        count(length ? rows_.numel() / length : 0) {}

 private:
  const Tensor rows_;

 public:
  const T* const data;
  const int64_t length;
  const int64_t count;  // zero if the rows are empty
};

// Rows to write, which reach the output on commit().
template <typename T>
class OutputRows {
 public:
  OutputRows(const Context& ctx, Tensor* output, int64_t axis)
      : target_(axis_last(*output, axis)),
        rows_(target_.is_contiguous() ? target_ : ctx.empty(target_.shape(), target_.dtype())),
        data(rows_.data<T>()) {}

  void commit(const Context& ctx) {
    if (!target_.is_contiguous()) ctx.copy(rows_, &target_);
  }

 private:
  Tensor target_;
  Tensor rows_;

 public:
  T* const data;
};

}  // namespace opwright::support
