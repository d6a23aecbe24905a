// Runs an op from ops.yaml with standard ops, and differentiates twice. No Python is loaded.
#include <cstdio>

#include "curves/dygraph_functions.h"
#include "opwright/autograd.h"
#include "opwright/dygraph_functions.h"
#include "opwright/operators.h"

using opwright::Tensor;

static void print(const char* name, const Tensor& tensor) {
  std::printf("%s:", name);
  for (int64_t i = 0; i < tensor.numel(); ++i) std::printf(" %.9f", tensor.data<double>()[i]);
  std::printf("\n");
}

int main() {
  Tensor x = Tensor::from_values<double>({3}, {-1.0, 0.5, 2.0}).set_requires_grad();
  const auto loss = [&] { return opwright::ops::sum(x * curves::ops::softclip(x, 2.0)); };
  print("loss", loss());

  loss().backward();
  print("gradient", x.grad());

  opwright::GradOptions options;
  options.create_graph = true;
  const Tensor slope = opwright::grad({loss()}, {x}, {}, options)[0];
  print("curvature", opwright::grad({opwright::ops::sum(slope)}, {x})[0]);
}
