// A sample's hard label, its loss and its row of scores all have the same position.
#include "ops/common/op.h"
#include "ops/common/softmax_rows.h"

namespace opwright {

void infer_meta::CrossEntropyWithSoftmaxInferMeta(In input, In label, bool soft_label, int axis,
                                                  Out softmax, Out loss) {
  if (input.rank() == 0 || input.dim(axis) == 0) {
    throw ValueError("the scores need an axis of classes, but have shape ", input.shape());
  }
  const Shape kept = reduced_shape(input.shape(), {axis}, true);
  if (soft_label) {
    expect_floating("with soft_label, label", label);
    expect_shape("with soft_label, label", label, input.shape());
  } else {
    expect_indices("without soft_label, label", label);
    const Shape dropped = reduced_shape(input.shape(), {axis}, false);
    if (label.shape() != kept && label.shape() != dropped) {
      throw ValueError("label must have shape ", kept, " or ", dropped, ", but has ",
                       label.shape());
    }
  }
  *softmax = input;
  *loss = MetaTensor(kept, input.dtype());
}

void infer_meta::CrossEntropyWithSoftmaxGradInferMeta(In label, In softmax, In loss_grad,
                                                      bool soft_label, int axis, Out input_grad) {
  expect_floating("softmax", softmax);
  MetaTensor loss;
  CrossEntropyWithSoftmaxInferMeta(softmax, label, soft_label, axis, input_grad, &loss);
  expect_shape("loss_grad", loss_grad, loss.shape());
}

namespace kernels {
namespace {

class HardLabels {
 public:
  static constexpr int64_t kIgnored = -1;

  HardLabels(const Context& ctx, const Tensor& label, int64_t classes, int ignore_index)
      : labels_(ctx.contiguous(label, DType::int64)),
        data_(labels_.data<int64_t>()),
        classes_(classes),
        ignore_index_(ignore_index) {}

  int64_t operator[](int64_t row) const {
    const int64_t label = data_[row];
    if (label == ignore_index_) return kIgnored;
    if (label >= 0 && label < classes_) return label;
    throw IndexError("label must hold classes in [0, ", classes_, ") or ignore_index (",
                     ignore_index_, "), but holds ", label);
  }

 private:
  const Tensor labels_;
  const int64_t* data_;
  int64_t classes_;
  int64_t ignore_index_;
};

}  // namespace

template <typename T>
void cross_entropy_with_softmax(const Context& ctx, const Tensor& input, const Tensor& label,
                                bool soft_label, bool use_softmax, int ignore_index, int axis,
                                Tensor* softmax, Tensor* loss) {
  const Rows<T> x(ctx, input, axis);
  T* losses = loss->data<T>();
  // `loss_of` takes a row, and the function from one of its scores to minus its log-probability.
  const auto run = [&](const auto& loss_of) {
    if (!use_softmax) {
      ctx.copy(input, softmax);
      for (int64_t row = 0; row < x.count; ++row) {
        losses[row] = loss_of(row, [](T probability) { return -math::log(probability); });
      }
      return;
    }
    OutputRows<T> result(ctx, softmax, axis);
    softmax_rows(x.data, x.count, x.length, result.data, [&](int64_t row, T largest, double sum) {
      const T log_sum = log_of_sum(sum, result.data + row * x.length, x.length);
      losses[row] = loss_of(row, [=](T score) { return (largest - score) + log_sum; });
    });
    result.commit(ctx);
  };
  if (soft_label) {
    const Rows<T> weights(ctx, label, axis);
    run([&](int64_t row, const auto& surprise) {
      double total = 0;
      for (int64_t i = row * x.length; i < (row + 1) * x.length; ++i) {
        // A class with no weight adds nothing, even if it is impossible.
        if (weights.data[i] != 0) total += weights.data[i] * surprise(x.data[i]);
      }
      return static_cast<T>(total);
    });
  } else {
    const HardLabels labels(ctx, label, x.length, ignore_index);
    run([&](int64_t row, const auto& surprise) {
      const int64_t target = labels[row];
      return target == HardLabels::kIgnored ? T(0) : surprise(x.data[row * x.length + target]);
    });
  }
}
OPWRIGHT_INSTANTIATE(cross_entropy_with_softmax);

template <typename T>
void cross_entropy_with_softmax_grad(const Context& ctx, const Tensor& label, const Tensor& softmax,
                                     const Tensor& loss_grad, bool soft_label, bool use_softmax,
                                     int ignore_index, int axis, Tensor* input_grad) {
  const Rows<T> probabilities(ctx, softmax, axis);
  OutputRows<T> result(ctx, input_grad, axis);
  const int64_t classes = probabilities.length;
  const T* incoming = loss_grad.data<T>();
  const auto for_each_row = [&](const auto& body) {
    parallel_for(probabilities.count, grain_for(classes), [&](int64_t begin, int64_t end) {
      for (int64_t row = begin; row < end; ++row) {
        body(row, probabilities.data + row * classes, incoming[row], result.data + row * classes);
      }
    });
  };
  if (soft_label) {
    const Rows<T> weights(ctx, label, axis);
    for_each_row([&](int64_t row, const T* p, T g, T* dx) {
      const T* w = weights.data + row * classes;
      const double weight = sum_of<T>(classes, [=](int64_t i) { return w[i]; });
      const T total = weight / divisor_for(sum_of<T>(classes, [=](int64_t i) { return p[i]; }));
      for (int64_t i = 0; i < classes; ++i) {
        dx[i] = use_softmax ? g * (p[i] * total - w[i]) : w[i] == 0 ? 0 : -g * w[i] / p[i];
      }
    });
  } else {
    const HardLabels labels(ctx, label, classes, ignore_index);
    for_each_row([&](int64_t row, const T* p, T g, T* dx) {
      const int64_t target = labels[row];
      if (target == HardLabels::kIgnored || !use_softmax) {
        std::fill_n(dx, classes, 0);
        if (target != HardLabels::kIgnored) dx[target] = -g / p[target];
        return;
      }
      for (int64_t i = 0; i < classes; ++i) dx[i] = g * p[i];
      // 1 - p would cancel where p is near one, so there the other classes are added up.
      dx[target] = -g * (p[target] > T(0.5) ? share_of_the_rest(p, classes) : 1 - p[target]);
    });
  }
  result.commit(ctx);
}
OPWRIGHT_INSTANTIATE(cross_entropy_with_softmax_grad);

}  // namespace kernels

namespace {

// Rows of zeros with a one at each label, laid out like `scores`.
Tensor as_weights(const Tensor& labels, const Tensor& scores, int axis) {
  const Shape samples = reduced_shape(scores.shape(), {axis}, false);
  IntArray perm;
  for (int64_t i = 0; i + 1 < scores.rank(); ++i) perm.push_back(i);
  perm.insert(perm.begin() + normalize_axis(axis, scores.rank()), scores.rank() - 1);
  const Tensor rows = ops::one_hot(ops::reshape(labels, samples), scores.dim(axis));
  return ops::cast(ops::transpose(rows, perm), scores.dtype());
}

}  // namespace

void composite::cross_entropy_with_softmax_grad(const Tensor& label, const Tensor& softmax,
                                                const Tensor& loss_grad, bool soft_label,
                                                bool use_softmax, bool, int ignore_index, int axis,
                                                Tensor* input_grad) {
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

void composite::cross_entropy_through_softmax(const Tensor& softmax, const Tensor& incoming,
                                              bool use_softmax, int axis, Tensor* input_grad) {
  if (!use_softmax) {
    *input_grad = incoming;
    return;
  }
  const auto wide = [](const Tensor& x) {
    return is_16bit(x.dtype()) ? ops::cast(x, DType::float32) : x;
  };
  softmax_grad(wide(softmax), wide(incoming), axis, input_grad);
}

}  // namespace opwright
