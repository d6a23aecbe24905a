#include "ops/common/op.h"

namespace opwright {
namespace {

// The product of the positive sizes.
int64_t filled_size(const Shape& shape) {
  Shape positive = shape;
  for (int64_t& size : positive) size = std::max<int64_t>(size, 1);
  return numel_of(positive);
}

}  // namespace

void infer_meta::ReshapeInferMeta(In x, const IntArray& shape, Out out) {
  const auto count = [](const Shape& sizes, int64_t size) {
    return std::count(sizes.begin(), sizes.end(), size);
  };
  if (count(shape, -1) > 1) throw ValueError("shape may hold -1 only once, but is ", shape);
  const int64_t numel = x.numel();
  Shape result = shape;
  for (int64_t i = 0; i < std::min<int64_t>(result.size(), x.rank()); ++i) {
    if (result[i] == 0 && numel > 0) result[i] = x.shape()[i];
  }
  if (int64_t* unknown = std::find(result.begin(), result.end(), -1); unknown != result.end()) {
    // For an empty x, the sizes other than zero are what has to be matched.
    const bool is_zero = count(x.shape(), 0) > count(result, 0);
    *unknown = is_zero ? 0 : filled_size(x.shape()) / filled_size(result);
  }
  if (numel_of(result) != numel) {
    throw ValueError("x has shape ", x.shape(), ", which cannot be reshaped to ", shape);
  }
  *out = MetaTensor(result, x.dtype());
}

void infer_meta::GradSameWithXInferMeta(In x, In out_grad, Out x_grad) {
  if (out_grad.numel() != x.numel()) {
    throw ValueError("out_grad must have as many elements as x, of shape ", x.shape(),
                     ", but has shape ", out_grad.shape());
  }
  *x_grad = x;
}

void composite::reshape_grad(const Tensor& x, const Tensor& out_grad, Tensor* x_grad) {
  *x_grad = ops::reshape(out_grad, x.shape());
}

}  // namespace opwright
