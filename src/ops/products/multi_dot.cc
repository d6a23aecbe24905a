#include "ops/common/op.h"

namespace opwright {
namespace {

// The cheapest way to multiply each run of a chain. Matrix i is sides[i] by sides[i + 1].
class Chain {
 public:
  explicit Chain(const std::vector<double>& sides)
      : count_(sides.size() - 1), cuts_(count_ * count_) {
    std::vector<double> costs(count_ * count_, 0);
    for (size_t last = 1; last < count_; ++last) {
      for (size_t first = last; first-- > 0;) {
        double& least = costs[first * count_ + last] = INFINITY;
        for (size_t cut = first; cut < last; ++cut) {
          const double cost = costs[first * count_ + cut] + costs[(cut + 1) * count_ + last] +
                              sides[first] * sides[cut + 1] * sides[last + 1];
          if (cost < least) least = cost, cuts_[first * count_ + last] = cut;
        }
      }
    }
  }

  Tensor product(const TensorList& x, size_t first, size_t last) const {
    if (first == last) return x[first];
    const size_t cut = cuts_[first * count_ + last];
    const Tensor a = product(x, first, cut), b = product(x, cut + 1, last);
    const std::string rows = a.rank() == 2 ? "i" : "", columns = b.rank() == 2 ? "k" : "";
    return std::get<0>(ops::einsum({a, b}, rows + "j,j" + columns));
  }

 private:
  size_t count_;
  std::vector<size_t> cuts_;
};

}  // namespace

Tensor composite::multi_dot(const TensorList& x) {
  if (x.size() < 2) throw ValueError("x must hold 2 or more tensors, but holds ", x.size());
  std::vector<double> sides;
  DType dtype = x[0].dtype();
  for (size_t i = 0; i < x.size(); ++i) {
    const bool is_end = i == 0 || i + 1 == x.size();
    if (x[i].rank() != 2 && !(is_end && x[i].rank() == 1)) {
      throw ValueError("x[", i, "] must be a matrix", is_end ? " or a vector" : "",
                       ", but has shape ", x[i].shape());
    }
    if (i > 0 && x[i - 1].dim(-1) != x[i].dim(0)) {
      throw ValueError("x[", i - 1, "] of shape ", x[i - 1].shape(), " cannot multiply x[", i,
                       "] of shape ", x[i].shape());
    }
    sides.push_back(i == 0 && x[i].rank() == 1 ? 1 : x[i].dim(0));
    dtype = promote(dtype, x[i].dtype());
  }
  sides.push_back(x.back().rank() == 1 ? 1 : x.back().dim(1));
  // First, so that the order of the products does not decide what is rounded.
  TensorList matrices;
  for (const Tensor& each : x) {
    matrices.push_back(each.dtype() == dtype ? each : ops::cast(each, dtype));
  }
  return Chain(sides).product(matrices, 0, x.size() - 1);
}

}  // namespace opwright
