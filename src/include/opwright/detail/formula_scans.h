// A recurrence in a composite rule: a loop of recorded ops, with one step for each position.
#pragma once

#include "opwright/detail/formula_axes.h"

namespace opwright::detail::recorded {

// What a loop's body sees. There each tensor has size one on the loop's axis.
class ScanStep {
 public:
  // Refers to a function that gives each state at this position. <functional> is slow to compile.
  class Body {
   public:
    template <typename F>
    Body(const F& function)
        : function_(&function), call_([](const void* own, const ScanStep& step) -> TensorList {
            return (*static_cast<const F*>(own))(step);
          }) {}
    TensorList operator()(const ScanStep& step) const { return call_(function_, step); }

   private:
    const void* function_;
    TensorList (*call_)(const void* function, const ScanStep& step);
  };

  // `states` has the axes of each.
  ScanStep(const Axes& axes, int axis, Listed states, const TensorList& operands);

  Tensor position() const { return axes_.exact(static_cast<double>(position_)); }
  const Tensor& operand(int number) const { return operands_[number][position_]; }
  // A state at this position plus the offset, and plus and minus the positions on some axes.
  Tensor earlier(int state, double offset) const;
  Tensor earlier(int state, double offset, AxisSet plus, AxisSet minus) const;

  // Each state at all positions.
  TensorList run(bool is_backwards, const Body& body);

 private:
  const Axes& axes_;
  const int axis_;
  const int64_t dim_;
  const int64_t length_;
  int64_t position_ = 0;
  TensorList zeros_;
  std::vector<TensorList> operands_;
  std::vector<TensorList> states_;
};

inline TensorList scan_forwards(const Axes& axes, int axis, Listed states,
                                const TensorList& operands, const ScanStep::Body& body) {
  return ScanStep(axes, axis, states, operands).run(false, body);
}

inline TensorList scan_backwards(const Axes& axes, int axis, Listed states,
                                 const TensorList& operands, const ScanStep::Body& body) {
  return ScanStep(axes, axis, states, operands).run(true, body);
}

}  // namespace opwright::detail::recorded
