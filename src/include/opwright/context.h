// A kernel's first argument: its back end, and the memory operations that every kernel needs.
// None of these is recorded by autograd.
#pragma once

#include "opwright/tensor.h"

// What cudaStream_t points to.
struct CUstream_st;

namespace opwright {

class Context {
 public:
  explicit Context(Place place = Place::cpu()) : place_(place) {}

  Place place() const { return place_; }
  // The stream that a CUDA kernel must be launched on. Throws ValueError for any other place.
  CUstream_st* stream() const;

  Tensor empty(const Shape& shape, DType dtype) const {
    return Tensor::empty(shape, dtype, place_);
  }
  Tensor zeros(const Shape& shape, DType dtype) const;
  void fill(Scalar value, Tensor* target) const;

  // Broadcasts and converts `source` into `target`. Both may have any strides, or
  // both the same pattern.
  void copy(const Tensor& source, Tensor* target) const;
  // The same, but adds to `target`. Both are floating, dense and on the CPU.
  void add(const Tensor& source, Tensor* target) const;
  // `tensor` itself if it is contiguous and has this dtype, else a copy that is.
  Tensor contiguous(const Tensor& tensor, DType dtype = DType::undefined) const;
  // The same elements in another shape: a view where the strides allow one, else a copy.
  Tensor reshape(const Tensor& tensor, const Shape& shape) const;
  // Undoes broadcasting: sums `source` into the contiguous `target`, whose shape broadcasts to its.
  void sum_to(const Tensor& source, Tensor* target) const;

  // For an output that the entry lists under `accumulates`: whether the kernel must add to it.
  bool accumulates(const Tensor* output) const {
    return output && *output && detail::impl(*output).adding != detail::Adding::kNo;
  }

 private:
  Place place_;
};

}  // namespace opwright
