// Operands are multiplied in pairs, each as a batch of matrices.
#include "ops/common/op.h"
#include "ops/products/equation.h"

namespace opwright {
namespace {

Labels operator+(Labels labels, const Labels& more) {
  for (const int64_t label : more) labels.push_back(label);
  return labels;
}

// Those of `labels` that are among `others`, or that are not.
Labels filtered(const Labels& labels, const Labels& others, bool are_among) {
  Labels kept;
  for (const int64_t label : labels) {
    if (has_label(others, label) == are_among) kept.push_back(label);
  }
  return kept;
}
Labels operator&(const Labels& labels, const Labels& others) {
  return filtered(labels, others, true);
}
Labels operator-(const Labels& labels, const Labels& others) {
  return filtered(labels, others, false);
}

// A tensor whose axes have labels, all different.
struct Factor {
  Tensor tensor;
  Labels labels;

  int64_t axis_of(int64_t label) const {
    return std::find(labels.begin(), labels.end(), label) - labels.begin();
  }
  IntArray axes_of(const Labels& some) const {
    IntArray axes;
    for (const int64_t label : some) axes.push_back(axis_of(label));
    return axes;
  }
  // A label that it lacks has size 1.
  Shape shape_of(const Labels& some) const {
    Shape shape;
    for (const int64_t label : some) {
      shape.push_back(has_label(labels, label) ? tensor.dim(axis_of(label)) : 1);
    }
    return shape;
  }
  Tensor arranged(const Labels& order, const Shape& shape) const {
    const Labels own = order & labels;
    const Tensor moved = own == labels ? tensor : ops::transpose(tensor, axes_of(own));
    return moved.shape() == shape ? moved : ops::reshape(moved, shape);
  }
  Tensor arranged(const Labels& order) const { return arranged(order, shape_of(order)); }
  Tensor matrices(const Labels& batch, const Labels& rows, const Labels& columns) const {
    const Shape sides{numel_of(shape_of(rows)), numel_of(shape_of(columns))};
    return arranged(batch + rows + columns, shape_of(batch) + sides);
  }
  void keep_only(const Labels& needed) {
    const Labels summed = labels - needed;
    if (summed.empty()) return;
    tensor = ops::sum(tensor, axes_of(summed), tensor.dtype());
    labels = labels & needed;
  }
};

// Takes diagonals, and drops the axes of size 1, so that nothing is left to broadcast.
Factor factor_of(Tensor tensor, Labels labels) {
  for (size_t axis = 0; axis < labels.size();) {
    const int64_t label = labels[axis];
    const size_t twin = std::find(labels.begin() + axis + 1, labels.end(), label) - labels.begin();
    if (twin == labels.size()) {
      ++axis;
      continue;
    }
    tensor = ops::diagonal(tensor, 0, axis, twin);
    labels.erase(labels.begin() + twin);
    labels.erase(labels.begin() + axis);
    labels.push_back(label);
  }
  Labels longer;
  for (size_t axis = 0; axis < labels.size(); ++axis) {
    if (tensor.dim(axis) != 1) longer.push_back(labels[axis]);
  }
  return {longer == labels ? tensor : ops::squeeze(tensor), longer};
}

// `needed` starts with the result's labels, whose order is followed where that is free.
Factor product_of(Factor a, Factor b, const Labels& needed) {
  a.keep_only(needed + b.labels);
  b.keep_only(needed + a.labels);
  const Labels summed = a.labels - needed;
  const Labels all = needed & (a.labels + b.labels);
  if (summed.empty()) return {a.arranged(all) * b.arranged(all), all};
  if (!all.empty() && !has_label(b.labels, all.back())) std::swap(a, b);
  const Labels batch = all & a.labels & b.labels;
  const Labels rows = a.labels - b.labels, columns = b.labels - a.labels;
  // Each keeps the way that it lies in memory, and so does its gradient.
  const bool turns_a = !rows.empty() && a.axis_of(summed.back()) < a.axis_of(rows.back());
  const bool turns_b = !columns.empty() && b.axis_of(columns.back()) < b.axis_of(summed.back());
  const Tensor product =
      ops::matmul(turns_a ? a.matrices(batch, summed, rows) : a.matrices(batch, rows, summed),
                  turns_b ? b.matrices(batch, columns, summed) : b.matrices(batch, summed, columns),
                  turns_a, turns_b);
  return {ops::reshape(product, a.shape_of(batch + rows) + b.shape_of(columns)),
          batch + rows + columns};
}

// The labels that must outlast the product of two of the factors.
Labels needed_after(const std::vector<Factor>& factors, size_t i, size_t j, Labels needed) {
  for (size_t k = 0; k < factors.size(); ++k) {
    if (k != i && k != j) needed = needed + (factors[k].labels - needed);
  }
  return needed;
}

// The pair whose product is smallest, and then quickest.
std::pair<size_t, size_t> next_pair(const std::vector<Factor>& factors, const Labels& result,
                                    const Equation& equation) {
  const auto points = [&](const Labels& labels) {
    double count = 1;
    for (const int64_t label : labels) count *= equation.sizes.at(label);
    return count;
  };
  std::pair<size_t, size_t> best{0, 1};
  std::pair<double, double> least{INFINITY, INFINITY};
  // With more, the search would cost more than it saves.
  constexpr size_t kMostSearched = 32;
  if (factors.size() == 2 || factors.size() > kMostSearched) return best;
  for (size_t j = 1; j < factors.size(); ++j) {
    for (size_t i = 0; i < j; ++i) {
      const Labels all = factors[i].labels + (factors[j].labels - factors[i].labels);
      const std::pair cost{points(all & needed_after(factors, i, j, result)), points(all)};
      if (cost < least) least = cost, best = {i, j};
    }
  }
  return best;
}

// Gives each repeat of a label in the output an axis, and puts the elements on their diagonal.
Tensor spread_to(Factor factor, Labels output) {
  constexpr int64_t kFirstSpareLabel = 128;
  for (size_t axis = 0; axis < output.size(); ++axis) {
    const Labels label{output[axis]};
    const bool is_repeat = has_label(Labels(output.begin(), output.begin() + axis), label[0]);
    if (!is_repeat || !has_label(factor.labels, label[0])) continue;
    const Labels order = factor.labels - label + label;
    output[axis] = kFirstSpareLabel + axis;
    factor = {ops::diag_embed(factor.arranged(order)), order + Labels{output[axis]}};
  }
  return factor.arranged(output);
}

}  // namespace

std::tuple<Tensor, TensorList, TensorList> composite::einsum(const TensorList& x,
                                                             const std::string& text) {
  const Equation equation(text, x);
  DType dtype = x[0].dtype();
  for (const Tensor& each : x) dtype = promote(dtype, each.dtype());
  const DType wide = dtype == DType::boolean ? DType::int64 : dtype;
  std::vector<Factor> factors;
  TensorList caches, shapes;
  for (size_t i = 0; i < x.size(); ++i) {
    factors.push_back(
        factor_of(x[i].dtype() == wide ? x[i] : ops::cast(x[i], wide), equation.inputs[i]));
    // Not floating, so that no framework sends them a gradient.
    for (TensorList* list : {&caches, &shapes}) {
      list->push_back(ops::full({0}, 0, DType::uint8, x[i].place()));
    }
  }
  Labels result;
  for (const int64_t label : equation.output) result = result + (Labels{label} - result);
  while (factors.size() > 1) {
    const auto [i, j] = next_pair(factors, result, equation);
    factors[i] = product_of(factors[i], factors[j], needed_after(factors, i, j, result));
    factors.erase(factors.begin() + j);
  }
  factors[0].keep_only(result);
  const Tensor out = spread_to(factors[0], equation.output);
  return {wide == dtype ? out : ops::cast(out, dtype), caches, shapes};
}

}  // namespace opwright
