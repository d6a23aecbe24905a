#include "opwright/detail/formula_scans.h"

#include <algorithm>

#include "opwright/dygraph_functions.h"

namespace opwright::detail::recorded {

ScanStep::ScanStep(const Axes& axes, int axis, Listed states, const TensorList& operands)
    : axes_(axes), axis_(axis), dim_(axes.dim_of(axis)), length_(axes.size(axis)) {
  for (const int state : states) zeros_.push_back(axes.zeros(state & ~(1 << axis)));
  // With no positions, one step on sums of nothing still connects the results with the operands.
  states_.resize(states.size(), TensorList(std::max<int64_t>(length_, 1)));
  for (const Tensor& operand : operands) {
    if (length_ == 0) {
      operands_.push_back({ops::sum(operand, {dim_}, operand.dtype(), true)});
    } else if (operand.dim(dim_) == 1) {
      operands_.emplace_back(length_, operand);
    } else {
      // A slice for each step would make the gradient quadratic in the length.
      operands_.push_back(ops::split(operand, IntArray(length_, 1), dim_));
    }
  }
}

Tensor ScanStep::earlier(int state, double offset) const {
  const double at = position_ + offset;
  return at >= 0 && at < length_ ? states_[state][static_cast<int64_t>(at)] : zeros_[state];
}

Tensor ScanStep::earlier(int state, double offset, AxisSet plus, AxisSet minus) const {
  int64_t before = 0, length = 1;
  Tensor positions = axes_.exact(0.0);
  for (int axis = 0; axis < kMostAxes; ++axis) {
    const int sign = ((plus >> axis) & 1) - ((minus >> axis) & 1);
    if (sign == 0) continue;
    if (axes_.size(axis) == 0) return zeros_[state] * axes_.zeros((plus | minus) & ~(1 << axis_));
    positions = positions + axes_.position(axis) * sign;
    length += axes_.size(axis) - 1;
    before += sign < 0 ? axes_.size(axis) - 1 : 0;
  }
  TensorList window;
  for (int64_t i = 0; i < length; ++i) window.push_back(earlier(state, offset - before + i));
  return axes_.read(ops::concat(window, dim_), {{axis_, positions + before, length}});
}

TensorList ScanStep::run(bool is_backwards, const Body& body) {
  const int64_t steps = states_.empty() ? 0 : states_[0].size();
  for (int64_t done = 0; done < steps; ++done) {
    position_ = is_backwards ? steps - 1 - done : done;
    const TensorList values = body(*this);
    for (size_t i = 0; i < values.size(); ++i) {
      const Shape& shape = zeros_[i].shape();
      states_[i][position_] =
          values[i].shape() == shape ? values[i] : ops::expand(values[i], shape);
    }
  }
  TensorList results;
  for (const TensorList& state : states_) {
    results.push_back(length_ == 0 ? state[0] * axes_.zeros(1 << axis_) : ops::concat(state, dim_));
  }
  return results;
}

}  // namespace opwright::detail::recorded
