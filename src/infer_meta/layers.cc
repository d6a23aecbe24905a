#include "ops/common/numbers.h"
#include "opwright/op/addmm.h"
#include "opwright/op/embedding.h"
#include "opwright/op/swiglu.h"

namespace opwright::infer_meta {

void AddmmInferMeta(const MetaTensor& input, const MetaTensor& x, const MetaTensor& y, double beta,
                    double alpha, MetaTensor* out) {
  expect_floating("input", input);
  expect_floating("x", x);
  expect_floating("y", y);
  if (x.rank() != 2 || y.rank() != 2 || x.dim(1) != y.dim(0)) {
    throw ValueError("x and y must have shapes [m, k] and [k, n], but have ", x.shape(), " and ",
                     y.shape());
  }
  const Shape shape{x.dim(0), y.dim(1)};
  if (!broadcasts_to(input.shape(), shape)) {
    throw ValueError("input must broadcast to ", shape, ", but has shape ", input.shape());
  }
  *out = MetaTensor(shape, promote(input.dtype(), promote(x.dtype(), y.dtype())));
  support::expect_factor("beta", beta, out->dtype());
  support::expect_factor("alpha", alpha, out->dtype());
}

void SwiGLUInferMeta(const MetaTensor& x, const MetaTensor& y, MetaTensor* out) {
  expect_floating("x", x);
  Shape shape = x.shape();
  if (y) {
    expect_floating("y", y);
    expect_shape("y", y, shape);
  } else if (shape.empty() || shape.back() % 2 != 0) {
    throw ValueError("without y, x needs a last axis of even size, but has shape ", shape);
  } else {
    shape.back() /= 2;
  }
  *out = MetaTensor(shape, promote(x.dtype(), y.dtype()));
}

void EmbeddingGradInferMeta(const MetaTensor& weight, bool sparse, MetaTensor* weight_grad) {
  *weight_grad = sparse ? MetaTensor::deferred(weight.dtype()) : weight;
}

void EmbeddingInferMeta(const MetaTensor& x, const MetaTensor& weight, int64_t padding_idx,
                        MetaTensor* out) {
  expect_indices("x", x);
  expect_floating("weight", weight);
  if (weight.rank() != 2)
    throw ValueError("weight must be a matrix, but has shape ", weight.shape());
  if (padding_idx < -1 || padding_idx >= weight.dim(0)) {
    throw IndexError("padding_idx must be -1 or in [0, ", weight.dim(0), "), but is ", padding_idx);
  }
  Shape shape = x.shape();
  shape.push_back(weight.dim(1));
  *out = MetaTensor(shape, weight.dtype());
}

}  // namespace opwright::infer_meta
