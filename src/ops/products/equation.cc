#include "ops/products/equation.h"

#include "ops/common/op.h"

namespace opwright::support {
namespace {

// The labels of one tensor, in which "..." stands for `unnamed` axes.
Labels labels_of(const std::string& text, int64_t unnamed) {
  Labels labels;
  const size_t dots = text.find("...");
  for (size_t i = 0; i < text.size(); ++i) {
    const char letter = text[i];
    if (i == dots) {
      for (int64_t label = -unnamed; label < 0; ++label) labels.push_back(label);
      i += 2;
    } else if ((letter >= 'a' && letter <= 'z') || (letter >= 'A' && letter <= 'Z')) {
      labels.push_back(letter);
    } else {
      throw ValueError("'", text, "' in the equation may hold only letters and one '...'");
    }
  }
  return labels;
}

std::string label_name(int64_t label) {
  return label < 0 ? "an axis of '...'" : std::string{'\'', static_cast<char>(label), '\''};
}

}  // namespace

Equation::Equation(const std::string& spaced, const TensorList& operands) {
  std::string text = spaced;
  text.erase(std::remove(text.begin(), text.end(), ' '), text.end());
  const size_t arrow = std::min(text.find("->"), text.size());
  const size_t count = std::count(text.begin(), text.begin() + arrow, ',') + 1;
  if (count != operands.size()) {
    throw ValueError("the equation has ", count, " operands, but x has ", operands.size());
  }
  std::map<int64_t, int64_t> uses;
  int64_t most_unnamed = 0;
  for (size_t start = 0; inputs.size() < count;) {
    const size_t stop = std::min(text.find(',', start), arrow);
    const std::string part = text.substr(start, stop - start);
    start = stop + 1;
    const Shape& shape = operands[inputs.size()].shape();
    const int64_t unnamed = int64_t(shape.size()) - int64_t(labels_of(part, 0).size());
    const Labels labels = labels_of(part, unnamed);
    if (labels.size() != shape.size()) {
      throw ValueError("'", part, "' does not fit x[", inputs.size(), "] of shape ", shape);
    }
    most_unnamed = std::max(most_unnamed, unnamed);
    for (size_t axis = 0; axis < labels.size(); ++axis) {
      const int64_t label = labels[axis], own = shape[axis];
      const size_t first = std::find(labels.begin(), labels.end(), label) - labels.begin();
      int64_t& size = sizes.emplace(label, own).first->second;
      // The axes of a diagonal do not broadcast.
      if (shape[first] != own || (size != own && size != 1 && own != 1)) {
        throw ValueError(label_name(label), " has size ", own, " in x[", inputs.size(),
                         "], but also size ", shape[first] != own ? shape[first] : size);
      }
      if (size == 1) size = own;
      ++uses[label];
    }
    inputs.push_back(labels);
  }
  if (arrow < text.size()) {
    output = labels_of(text.substr(arrow + 2), most_unnamed);
  } else {
    for (const auto& [label, times] : uses) {
      if (label < 0 || times == 1) output.push_back(label);
    }
  }
  for (const int64_t label : output) {
    if (!uses.count(label)) throw ValueError(label_name(label), " is in no operand");
  }
  if (output.size() > kMaxRank) throw ValueError("the result has more than ", kMaxRank, " axes");
}

}  // namespace opwright::support
