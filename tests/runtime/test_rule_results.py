"""The results of a composite rule share no memory, whatever the rule returns."""

import pytest

import opwright

YAML = """
- op : total
  args : (Tensor[] x)
  output : Tensor(out)
  invoke : total_impl(x)
  backward : total_grad

- backward_op : total_grad
  forward : total
  args : (Tensor[] x, Tensor out_grad)
  output : Tensor[](x_grad){x.size()}
  composite : total_grad(x, out_grad, x_grad)
  checks_shapes : true
"""

# Of each two gradients one is a view of the other: first the later, then the earlier.
SOURCE = """
#include "aliasing/declarations.h"
#include "opwright/dygraph_functions.h"

namespace aliasing {

Tensor manual::total_impl(const TensorList& x) { return opwright::ops::add_n(x); }

void composite::total_grad(const TensorList&, const Tensor& out_grad,
                           const TensorPointers& x_grad) {
  for (const auto& [base, view] : {std::pair{0, 1}, {3, 2}}) {
    *x_grad[base] = opwright::ops::assign(out_grad);
    *x_grad[view] = opwright::ops::reshape(*x_grad[base], out_grad.shape());
  }
}

}  // namespace aliasing
"""


@pytest.mark.builds
def test_a_result_that_is_a_view_of_another_is_copied():
    library = opwright.load(YAML, SOURCE, name="aliasing")
    one = opwright.tensor([1.0])
    gradients = library.total_grad([one] * 4, one)
    for index, gradient in enumerate(gradients):
        gradient += index
    assert [each.item() for each in gradients] == [1, 2, 3, 4]
