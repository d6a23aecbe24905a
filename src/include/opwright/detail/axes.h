// An entry's `shapes`, as its descriptor holds them, and the sizes that one call gives its axes.
#pragma once

#include "opwright/detail/op.h"

namespace opwright::detail {

inline constexpr int kMostAxes = 12;
// One bit for each axis, by its position in Shapes::axes.
using AxisSet = uint32_t;

enum AxisFlag : uint32_t {
  kSplits = 1 << 0,    // ranks may each take a run of it
  kNotEmpty = 1 << 1,  // a largest or smallest element is taken along it
};

struct AxisSpec {
  const char* name;
  uint32_t flags = 0;
  // The highest constant subscript on it, or -1.
  int64_t read_at = -1;
};

// One step of a size's expression, in postfix order.
struct SizeToken {
  // 'n' a number, 'a' an attribute, 's' an axis's size, or one of + - * / %.
  char kind;
  int64_t value = 0;
};

struct SizeRule {
  int axis;
  const char* text;  // the expression, as in Python
  Span<SizeToken> tokens;
};

using Listed = std::initializer_list<int>;

struct ShapeSpec {
  constexpr ShapeSpec(Listed listed, uint32_t joined = 0, int positions_on = -1)
      : joined(joined), positions_on(positions_on) {
    for (const int axis : listed) axes[count++] = static_cast<int8_t>(axis);
  }

  // Whether axes[i] is a faster factor of the same axis in memory as axes[i - 1].
  bool continues(int i) const { return (joined >> i) & 1; }

  int8_t axes[kMostAxes] = {};
  int count = 0;
  uint32_t joined;
  // For an index tensor, the axis that it holds positions on.
  int positions_on;
};

struct Shapes {
  Span<AxisSpec> axes;
  // The axis that stands for `...`, or -1.
  int group;
  // The inputs, then the outputs.
  Span<ShapeSpec> tensors;
  Span<SizeRule> rules;
};

class Sizes {
 public:
  // `attributes` are those that the size rules read. Throws, in the author's names for the axes,
  // unless the inputs fit their shapes.
  Sizes(const Op& op, const TensorArgument* inputs, std::initializer_list<int64_t> attributes);
  Sizes(const Op& op, std::initializer_list<TensorArgument> inputs,
        std::initializer_list<int64_t> attributes)
      : Sizes(op, inputs.begin(), attributes) {}

  const Op& op() const { return op_; }
  // For `...`, the number of its elements.
  int64_t operator[](int axis) const { return sizes_[axis]; }
  // What the inputs' `...` parts broadcast to.
  const Shape& group() const { return group_; }
  const ShapeSpec& input(size_t index) const { return op_.shapes->tensors[index]; }
  const ShapeSpec& output(size_t index) const { return input(op_.inputs.size() + index); }
  Shape output_shape(size_t index) const;
  // For the checks on a gradient's direct call, which need no exact dtype.
  MetaTensor output_meta(size_t index) const;

 private:
  friend class SizeSolver;

  const Op& op_;
  int64_t sizes_[kMostAxes] = {};
  AxisSet known_ = 0;
  Shape group_;
};

[[noreturn]] void refuse_index(const Sizes& sizes, size_t input, double value);

}  // namespace opwright::detail
