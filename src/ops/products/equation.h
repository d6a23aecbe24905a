// einsum's equation, checked against the shapes of its operands.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "opwright/tensor.h"

namespace opwright::support {

// One for each axis. A letter is its character, and the axes of "..." count up to -1.
using Labels = IntArray;

inline bool has_label(const Labels& labels, int64_t label) {
  return std::find(labels.begin(), labels.end(), label) != labels.end();
}

struct Equation {
  // Throws ValueError if the text is malformed, or does not fit the operands.
  Equation(const std::string& text, const TensorList& operands);

  std::vector<Labels> inputs;
  Labels output;
  // After broadcasting.
  std::map<int64_t, int64_t> sizes;
};

}  // namespace opwright::support
