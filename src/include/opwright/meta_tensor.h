// What an infer_meta function sees of a tensor.
#pragma once

#include <utility>
#include <vector>

#include "opwright/dtype.h"
#include "opwright/errors.h"
#include "opwright/pattern.h"
#include "opwright/place.h"
#include "opwright/shape.h"

// The runtime need not check itself, and so is not compiled again for a new tag.
#ifndef opwright_EXPORTS
#include "opwright/detail/abi.h"
#endif

namespace opwright {

class MetaTensor {
 public:
  // An absent optional input. An output that is left like this is absent too.
  MetaTensor() {}
  MetaTensor(Shape shape, DType dtype) : shape_(std::move(shape)), dtype_(dtype) {}
  // A sparse output with a known pattern. Without one, the kernel makes its sparse outputs itself.
  MetaTensor(Shape shape, DType dtype, Pattern pattern);

  // An output whose shape depends on the data. Its kernel allocates it.
  static MetaTensor deferred(DType dtype) {
    MetaTensor meta({}, dtype);
    meta.deferred_ = true;
    return meta;
  }

  bool defined() const { return dtype_ != DType::undefined; }
  explicit operator bool() const { return defined(); }
  bool is_deferred() const { return deferred_; }

  const Shape& shape() const { return shape_; }
  DType dtype() const { return dtype_; }
  Layout layout() const { return layout_; }
  const Pattern& pattern() const { return pattern_; }
  // Of a sparse tensor's values: one block for each key.
  Shape values_shape() const;
  MetaTensor with_dtype(DType dtype) const {
    MetaTensor meta = *this;
    meta.dtype_ = dtype;
    return meta;
  }
  int64_t rank() const { return static_cast<int64_t>(shape_.size()); }
  int64_t numel() const { return numel_of(shape_); }
  // The size of one axis, which may count from the end. Throws IndexError.
  int64_t dim(int64_t axis) const;

 private:
  Shape shape_;
  Pattern pattern_;
  DType dtype_ = DType::undefined;
  Layout layout_ = Layout::dense;
  bool deferred_ = false;
};

using MetaTensorList = std::vector<MetaTensor>;

// Throws ValueError, naming the argument, unless it has this shape.
void expect_shape(const char* argument, const MetaTensor& tensor, const Shape& shape);
// Each throws TypeError, naming the argument, for any other dtype.
void expect_floating(const char* argument, const MetaTensor& tensor);
void expect_indices(const char* argument, const MetaTensor& tensor);  // int32 or int64

}  // namespace opwright
