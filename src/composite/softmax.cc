#include "opwright/op/softmax.h"

#include "ops/common/axes.h"
#include "opwright/dygraph_functions.h"
#include "opwright/op/cross_entropy_with_softmax.h"
#include "opwright/op/log_softmax.h"
#include "opwright/operators.h"

namespace opwright::composite {
namespace {

Tensor sum_along(const Tensor& x, int axis) { return ops::sum(x, {axis}, DType::undefined, true); }

// Saved probabilities have been rounded, perhaps to 16 bits, so they need not sum to one.
Tensor divisor_for(const Tensor& probabilities, int axis) {
  const Tensor total = sum_along(probabilities, axis);
  return ops::where(total == 0, constant(1, total), total);
}

// Rows of zeros with a one at each label, laid out like `scores`.
Tensor as_weights(const Tensor& labels, const Tensor& scores, int axis) {
  const Shape samples = support::reduced_shape(scores.shape(), {axis}, false);
  IntArray perm;
  for (int64_t i = 0; i + 1 < scores.rank(); ++i) perm.push_back(i);
  perm.insert(perm.begin() + normalize_axis(axis, scores.rank()), scores.rank() - 1);
  const Tensor rows = ops::one_hot(ops::reshape(labels, samples), scores.dim(axis));
  return ops::cast(ops::transpose(rows, perm), scores.dtype());
}

}  // namespace

void softmax_grad(const Tensor& out, const Tensor& out_grad, int axis, Tensor* x_grad) {
  *x_grad = out * (out_grad - sum_along(out_grad * out, axis) / divisor_for(out, axis));
}

void log_softmax_grad(const Tensor& out, const Tensor& out_grad, int axis, Tensor* x_grad) {
  const Tensor p = ops::exp(out);
  *x_grad = out_grad - p * (sum_along(out_grad, axis) / divisor_for(p, axis));
}

void cross_entropy_with_softmax_grad(const Tensor& label, const Tensor& softmax,
                                     const Tensor& loss_grad, bool soft_label, bool use_softmax,
                                     bool, int ignore_index, int axis, Tensor* input_grad) {
  const Tensor zero = constant(0, softmax);
  Tensor weights = label;
  Tensor g = loss_grad;
  Tensor p = softmax;
  if (!soft_label) {
    const Tensor labels = ops::reshape(label, loss_grad.shape());
    const Tensor counts = labels != ignore_index;
    weights = as_weights(ops::where(counts, labels, constant(0, labels)), softmax, axis);
    weights = ops::where(counts, weights, zero);
    g = ops::where(counts, g, zero);
    p = ops::where(counts, p, zero);
  }
  if (use_softmax && soft_label) {
    *input_grad = g * (p * (sum_along(weights, axis) / divisor_for(p, axis)) - weights);
  } else if (use_softmax) {
    // 1 - p would cancel where p is near one, so there the other classes are added up.
    const Tensor others = p * (1 - weights);
    const Tensor rest = ops::where(p > 0.5, sum_along(others, axis), 1 - p);
    *input_grad = g * (others - weights * rest);
  } else {
    // A class with no weight may be impossible, and must not give 0 / 0.
    const Tensor is_idle = ops::logical_and(weights == 0, ops::logical_not(p > 0));
    *input_grad = -g * weights / ops::where(is_idle, constant(1, p), p);
  }
}

void cross_entropy_through_softmax(const Tensor& softmax, const Tensor& incoming, bool use_softmax,
                                   int axis, Tensor* input_grad) {
  if (!use_softmax) {
    *input_grad = incoming;
    return;
  }
  const auto wide = [](const Tensor& x) {
    return is_16bit(x.dtype()) ? ops::cast(x, DType::float32) : x;
  };
  softmax_grad(wide(softmax), wide(incoming), axis, input_grad);
}

}  // namespace opwright::composite
