// The tensor handle. Copies of a handle are the same tensor.
#pragma once

#include <string>
#include <utility>
#include <vector>

#include "opwright/detail/tensor_impl.h"
#include "opwright/meta_tensor.h"
#include "opwright/scalar.h"

namespace opwright {

class Tensor {
 public:
  // An absent tensor: Python's None.
  Tensor() = default;

  // A contiguous tensor with unset elements.
  static Tensor empty(const Shape& shape, DType dtype, Place place = Place::cpu());
  // A CPU tensor with a copy of `values`, in row-major order.
  template <typename T>
  static Tensor from_values(const Shape& shape, const std::vector<T>& values) {
    if (numel_of(shape) != static_cast<int64_t>(values.size())) {
      throw ValueError("shape ", shape, " does not hold ", values.size(), " values");
    }
    Tensor tensor = empty(shape, dtype_of<T>);
    T* target = tensor.data<T>();
    for (const T value : values) *target++ = value;
    return tensor;
  }

  // A sparse tensor over `values`, which has one block for each key of the pattern.
  static Tensor sparse(const Pattern& pattern, const Tensor& values);

  bool defined() const { return static_cast<bool>(impl_); }
  explicit operator bool() const { return defined(); }

  const MetaTensor& meta() const { return state().meta; }
  const Shape& shape() const { return meta().shape(); }
  DType dtype() const { return meta().dtype(); }
  Layout layout() const { return meta().layout(); }
  const Pattern& pattern() const { return meta().pattern(); }
  // A sparse tensor's values, as a dense view that autograd does not record: for kernels.
  Tensor values() const;
  int64_t rank() const { return meta().rank(); }
  int64_t dim(int64_t axis) const { return meta().dim(axis); }
  int64_t numel() const { return state().numel; }
  Place place() const { return state().place; }
  // In elements. They may be zero or negative.
  const IntArray& strides() const { return state().strides; }
  bool is_contiguous() const { return state().contiguous; }

  // The first element. Throws TypeError unless the tensor is dense and T is its element type.
  template <typename T>
  const T* data() const {
    const detail::TensorImpl& self = state();
    if (self.meta.dtype() != dtype_of<T> || !self.has_dense_data()) {
      detail::throw_bad_read(self, dtype_of<T>);
    }
    return reinterpret_cast<const T*>(self.data);
  }
  template <typename T>
  T* data() {
    return const_cast<T*>(std::as_const(*this).data<T>());
  }
  // The value of a tensor with one element.
  Scalar item() const;

  // A view that autograd does not record: for kernels. `offset` counts elements from this
  // tensor's first. Throws ValueError if the view would leave the buffer.
  Tensor as_strided(const Shape& shape, const IntArray& strides, int64_t offset = 0) const;

  bool requires_grad() const { return state().requires_grad; }
  // For leaves only. Returns this tensor.
  Tensor& set_requires_grad(bool requires_grad = true);
  bool is_leaf() const;
  // What backward() has accumulated for this leaf; undefined if nothing.
  Tensor grad() const;
  void set_grad(const Tensor& grad);
  // A view with no history.
  Tensor detach() const;
  void backward(const Tensor& grad = {}, bool retain_graph = false) const;

 private:
  friend struct detail::TensorAccess;
  const detail::TensorImpl& state() const { return impl_ ? *impl_ : detail::undefined_tensor; }

  detail::Ref<detail::TensorImpl> impl_;
};

using TensorList = std::vector<Tensor>;
// Where the members of a list output go. Null for a gradient that is not wanted.
using TensorPointers = std::vector<Tensor*>;

namespace detail {

struct TensorAccess {
  static TensorImpl* get(const Tensor& tensor) { return tensor.impl_.get(); }
  static Tensor adopt(TensorImpl* fresh) {
    Tensor tensor;
    tensor.impl_ = Ref<TensorImpl>(fresh);
    return tensor;
  }
};

inline TensorImpl& impl(const Tensor& tensor) { return *TensorAccess::get(tensor); }

}  // namespace detail

}  // namespace opwright
