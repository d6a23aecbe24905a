// Works out the sizes of an entry's named axes from a call's inputs and attributes.
#include "opwright/detail/axes.h"

#include <algorithm>
#include <optional>

namespace opwright::detail {
namespace {

std::string text_of(const Shapes& shapes, const ShapeSpec& spec, int first, int end) {
  std::string text;
  for (int i = first; i < end; ++i) {
    text += i == first ? "" : spec.continues(i) ? " * " : ", ";
    const std::string name = shapes.axes[spec.axes[i]].name;
    // Primes tell two literal axes of one size apart.
    text += name.substr(0, name.find('\''));
  }
  return text;
}

// As the author declared it, such as "x[..., d]".
std::string declaration_of(const Op& op, size_t tensor) {
  const size_t inputs = op.inputs.size();
  const ShapeSpec& spec = op.shapes->tensors[tensor];
  return join(tensor < inputs ? op.inputs[tensor].name : op.outputs[tensor - inputs].name, "[",
              text_of(*op.shapes, spec, 0, spec.count), "]");
}

int64_t checked_product(int64_t a, int64_t b) {
  int64_t product;
  if (__builtin_mul_overflow(a, b, &product)) throw ValueError("a size does not fit 64 bits");
  return product;
}

// As in Python, division rounds down.
int64_t combine(char operation, int64_t a, int64_t b, const SizeRule& rule) {
  if (operation == '*') return checked_product(a, b);
  if (operation == '/' || operation == '%') {
    if (b == 0) throw ValueError("the size ", rule.text, " divides by zero");
    const int64_t quotient =
        b == -1 ? checked_product(a, b) : a / b - (a % b && (a < 0) != (b < 0));
    return operation == '/' ? quotient : a - quotient * b;
  }
  int64_t sum;
  if (__builtin_add_overflow(a, operation == '+' ? b : checked_product(b, -1), &sum)) {
    throw ValueError("a size does not fit 64 bits");
  }
  return sum;
}

}  // namespace

class SizeSolver {
 public:
  SizeSolver(Sizes& sizes, const TensorArgument* inputs, const int64_t* attributes)
      : sizes_(sizes), op_(sizes.op_), shapes_(*op_.shapes), inputs_(inputs), given_(attributes) {}

  void solve() {
    for (size_t i = 0; i < op_.inputs.size(); ++i) {
      if (inputs_[i].tensor()) check_input(i);
    }
    if (shapes_.group >= 0) learn(shapes_.group, numel_of(sizes_.group_), 0);
    // A split axis may have to wait for a later input, and an absent input tells nothing.
    for (AxisSet before = ~sizes_.known_; before != sizes_.known_;) {
      before = sizes_.known_;
      waits_ = false;
      for (size_t i = 0; i < shapes_.rules.size(); ++i) apply_rule(i);
      for (size_t i = 0; i < op_.inputs.size(); ++i) {
        if (inputs_[i].tensor()) fit(i);
      }
      if (!waits_) break;
    }
    if (waits_) refuse_undetermined();
    for (size_t axis = 0; axis < shapes_.axes.size(); ++axis) check_room(axis);
  }

 private:
  bool knows(int axis) const { return (sizes_.known_ >> axis) & 1; }

  // `origin` is an input, or the complement of a rule's position.
  void learn(int axis, int64_t size, int origin) {
    sizes_.sizes_[axis] = size;
    sizes_.known_ |= 1 << axis;
    origins_[axis] = origin;
  }

  std::string origin_of(int axis) const {
    const char* name = shapes_.axes[axis].name;
    const int origin = origins_[axis];
    if (origin >= 0) return join(declaration_of(op_, origin), " has ", name, " = ", sizes_[axis]);
    const SizeRule& rule = shapes_.rules[~origin];
    if (rule.tokens.size() == 1 && rule.tokens[0].kind == 'n') {
      return is_literal(axis) ? join("it must be ", rule.text) : join(name, " = ", rule.text);
    }
    return join(name, " = ", rule.text, " is ", sizes_[axis]);
  }

  bool is_literal(int axis) const { return std::isdigit(shapes_.axes[axis].name[0]); }

  void check_input(size_t index) {
    const ShapeSpec& spec = shapes_.tensors[index];
    const Tensor& tensor = inputs_[index].tensor();
    if (spec.positions_on >= 0 && !is_integer(tensor.dtype())) {
      throw TypeError(op_.inputs[index].name, " holds positions on ",
                      shapes_.axes[spec.positions_on].name,
                      ", so it must have an integer dtype, but is ", tensor.dtype());
    }
    int named = 0, group_start = -1;
    for (int i = 0; i < spec.count; ++i) {
      if (spec.axes[i] == shapes_.group) {
        group_start = named;
      } else {
        named += !spec.continues(i);
      }
    }
    if (group_start < 0 ? tensor.rank() != named : tensor.rank() < named) {
      throw ValueError(declaration_of(op_, index), " must have ",
                       group_start < 0 ? "" : "at least ", named, named == 1 ? " axis" : " axes",
                       ", but has shape ", tensor.shape());
    }
    group_ranks_.resize(index + 1);
    group_ranks_[index] = tensor.rank() - named;
    if (group_start < 0) return;
    const int64_t* first = tensor.shape().begin() + group_start;
    join_group(index, Shape(first, first + group_ranks_[index]));
  }

  void join_group(size_t index, Shape own) {
    Shape& group = sizes_.group_;
    if (widest_ < 0) widest_ = index, group = own;
    if (own == group) return;
    const auto mismatch = [&](const char* problem) {
      return ValueError(declaration_of(op_, index), " has ... = ", own, ", but ",
                        declaration_of(op_, widest_), " has ... = ", group, problem);
    };
    // A hand-written kernel would read past the end of the smaller one.
    if (!op_.has(kFormula)) throw mismatch("; a kernel's inputs are not broadcast, so expand it");
    if (broadcasts_to(own, group)) return;
    try {
      group = broadcast_shapes(group, own);
    } catch (const ValueError&) {
      throw mismatch(", and the two do not broadcast");
    }
    widest_ = index;
  }

  std::optional<int64_t> evaluate(const SizeRule& rule) const {
    IntArray stack;
    for (const SizeToken& token : rule.tokens) {
      if (token.kind == 's' && !knows(token.value)) return std::nullopt;
      if (token.kind == 'n' || token.kind == 'a' || token.kind == 's') {
        const int64_t value = token.value;
        stack.push_back(token.kind == 'n'   ? value
                        : token.kind == 'a' ? given_[value]
                                            : sizes_[value]);
        continue;
      }
      const int64_t right = stack.back();
      stack.pop_back();
      stack.back() = combine(token.kind, stack.back(), right, rule);
    }
    return stack.back();
  }

  void apply_rule(size_t index) {
    const SizeRule& rule = shapes_.rules[index];
    const std::optional<int64_t> size = evaluate(rule);
    waits_ |= !size;
    if (!size || (knows(rule.axis) && sizes_[rule.axis] == *size)) return;
    if (!knows(rule.axis) && *size >= 0) return learn(rule.axis, *size, ~index);
    const std::string found = join(shapes_.axes[rule.axis].name, " = ", rule.text, " is ", *size);
    if (*size < 0) throw ValueError(found, ", but a size cannot be negative");
    throw ValueError(origin_of(rule.axis), ", but ", found);
  }

  void fit(size_t index) {
    const ShapeSpec& spec = shapes_.tensors[index];
    const int64_t* size = inputs_[index].tensor().shape().begin();
    for (int first = 0, end; first < spec.count; first = end) {
      for (end = first + 1; end < spec.count && spec.continues(end);) ++end;
      if (spec.axes[first] == shapes_.group) {
        size += group_ranks_[index];
      } else {
        fit_factors(index, first, end, *size++);
      }
    }
  }

  // The formula's axes from `first` to `end` make up one axis in memory.
  void fit_factors(size_t index, int first, int end, int64_t size) {
    const ShapeSpec& spec = shapes_.tensors[index];
    int64_t product = 1;
    int unknown = -1, unknowns = 0;
    for (int i = first; i < end; ++i) {
      if (knows(spec.axes[i])) {
        product = checked_product(product, sizes_[spec.axes[i]]);
      } else {
        unknown = spec.axes[i], ++unknowns;
      }
    }
    const bool fits = unknowns && product ? size % product == 0 : size == product;
    if (!fits) refuse_factors(index, first, end, size, unknowns);
    if (unknowns == 1 && product) return learn(unknown, size / product, index);
    waits_ |= unknowns > 0;
  }

  [[noreturn]] void refuse_factors(size_t index, int first, int end, int64_t size,
                                   bool must_divide) const {
    const ShapeSpec& spec = shapes_.tensors[index];
    const bool is_literal_axis = end == first + 1 && is_literal(spec.axes[first]);
    std::string text = declaration_of(op_, index) + " has ";
    text += is_literal_axis ? "an axis of size " : text_of(shapes_, spec, first, end) + " = ";
    text += join(size, must_divide ? ", which does not divide evenly" : "");
    const char* separator = must_divide ? ", as " : ", but ";
    for (int i = first; i < end; ++i) {
      if (!knows(spec.axes[i]) || (is_literal(spec.axes[i]) && !is_literal_axis)) continue;
      text += std::exchange(separator, " and ") + origin_of(spec.axes[i]);
    }
    throw ValueError(text);
  }

  // With the inputs that are absent, two factors of an axis may be left unknown.
  void refuse_undetermined() const {
    for (size_t index = 0; index < op_.inputs.size(); ++index) {
      const ShapeSpec& spec = shapes_.tensors[index];
      for (int i = 0; i < spec.count && inputs_[index].tensor().numel() > 0; ++i) {
        if (!inputs_[index].tensor() || knows(spec.axes[i])) continue;
        throw ValueError(declaration_of(op_, index), " needs the size of ",
                         shapes_.axes[spec.axes[i]].name,
                         ", which only an absent input would give");
      }
    }
  }

  void check_room(size_t axis) const {
    const AxisSpec& spec = shapes_.axes[axis];
    if (!knows(axis)) return;
    if (spec.flags & kNotEmpty && sizes_[axis] == 0) {
      throw ValueError("the axis ", spec.name,
                       " is empty, so it has no largest or smallest element");
    }
    if (spec.read_at >= sizes_[axis]) {
      throw IndexError("the formula reads position ", spec.read_at, " of ", spec.name, ", but ",
                       origin_of(axis));
    }
  }

  Sizes& sizes_;
  const Op& op_;
  const Shapes& shapes_;
  const TensorArgument* inputs_;
  const int64_t* given_;
  int origins_[kMostAxes];
  SmallVector<int, 8> group_ranks_;
  // The input that last widened `...`.
  int widest_ = -1;
  bool waits_ = false;
};

Sizes::Sizes(const Op& op, const TensorArgument* inputs, std::initializer_list<int64_t> attributes)
    : op_(op) {
  SizeSolver(*this, inputs, attributes.begin()).solve();
}

Shape Sizes::output_shape(size_t index) const {
  const Shapes& shapes = *op_.shapes;
  const ShapeSpec& spec = output(index);
  Shape shape;
  int unknown = -1;
  bool is_empty = false;
  for (int i = 0; i < spec.count; ++i) {
    const int axis = spec.axes[i];
    const bool is_known = (known_ >> axis) & 1;
    if (!is_known) unknown = axis;
    is_empty |= is_known && sizes_[axis] == 0;
    if (axis == shapes.group) {
      shape.append(group_.begin(), group_.end());
    } else if (spec.continues(i)) {
      shape.back() = checked_product(shape.back(), sizes_[axis]);
    } else {
      shape.push_back(sizes_[axis]);
    }
  }
  if (unknown >= 0 && !is_empty) {
    throw ValueError(declaration_of(op_, op_.inputs.size() + index), " needs the size of ",
                     shapes.axes[unknown].name, ", which no input of this call gives");
  }
  return shape;
}

MetaTensor Sizes::output_meta(size_t index) const {
  return MetaTensor(output_shape(index),
                    op_.outputs[index].has(kBoolean) ? DType::boolean : DType::float32);
}

void refuse_index(const Sizes& sizes, size_t input, double value) {
  const int axis = sizes.input(input).positions_on;
  const auto position = static_cast<int64_t>(std::min(value, 0x1p63 - 1024));
  throw IndexError(sizes.op().inputs[input].name, " holds ", position, ", but the positions on ",
                   sizes.op().shapes->axes[axis].name, " are in [0, ", sizes[axis], ")");
}

}  // namespace opwright::detail
