#include "own_steps/op/first_positive.h"

#include "opwright/dygraph_functions.h"

namespace own_steps {

std::tuple<Tensor, Tensor> composite::first_positive(const TensorList& xs,
                                                     const std::string& which) {
  if (xs.empty()) throw ValueError("xs is empty");
  const Tensor out = which == "relu" ? opwright::ops::relu(xs[0]) : xs[0];
  return {out, out};
}

}  // namespace own_steps
