// Reading the fused ops' attributes, for their infer_meta functions, kernels and rules alike.
#pragma once

#include "opwright/errors.h"

namespace opwright::support {

enum class Activation { none, relu, gelu };

inline Activation activation_named(const std::string& name) {
  if (name == "none") return Activation::none;
  if (name == "relu") return Activation::relu;
  if (name == "gelu") return Activation::gelu;
  throw ValueError("activation must be 'none', 'relu' or 'gelu', but is '", name, "'");
}

// gelu(x) is approximated by x * sigmoid(x * (kGeluLinear + kGeluCubic * x^2)).
inline constexpr double kGeluLinear = 1.5957691216057308;  // 2 * sqrt(2 / pi)
inline constexpr double kGeluCubic = 0.044715 * kGeluLinear;
// Further out its derivative is 0 or 1 even in double, and x^2 could overflow.
inline constexpr double kGeluReach = 30;

// The shape of x as a matrix, one of whose axes is its first (if `transposed`) or its last.
inline Shape as_matrix(const Shape& x, bool transposed) {
  if (transposed) return {x[0], numel_of(Shape(x.begin() + 1, x.end()))};
  return {numel_of(Shape(x.begin(), x.end() - 1)), x.back()};
}

struct AttentionMask {
  explicit AttentionMask(const std::string& name)
      : causal(name == "causal" || name == "padding_causal"),
        padded(name == "padding" || name == "padding_causal") {
    if (causal || padded || name == "none") return;
    throw ValueError("mask_type_str must be 'none', 'causal', 'padding' or 'padding_causal', but ",
                     "is '", name, "'");
  }

  bool causal;
  bool padded;
};

}  // namespace opwright::support
