import pytest

import opwright
from opwright.testing import check_op

YAML = """
- op : plus
  args : (Tensor x, Tensor y)
  output : Tensor(out)
  shapes : x[i], y[i], out[i]
  formula : x + y
  backward : plus_grad

- backward_op : plus_grad
  forward : plus
  args : (Tensor x, Tensor y, Tensor out_grad)
  output : Tensor(x_grad), Tensor(y_grad)
  infer_meta :
    func : GeneralBinaryGradInferMeta
    param : [x, y]
  kernel :
    func : plus_grad
"""
SOURCE = """
#include "myops/declarations.h"
namespace myops::kernels {
template <typename T>
void plus_grad(const Context&, const Tensor&, const Tensor&, const Tensor& out_grad,
               Tensor* x_grad, Tensor* y_grad) {
  for (int64_t i = 0; i < out_grad.numel(); ++i) {
    if (x_grad) x_grad->data<T>()[i] = out_grad.data<T>()[i];
    y_grad->data<T>()[i] = out_grad.data<T>()[i];
  }
}
OPWRIGHT_INSTANTIATE(plus_grad);
}
"""


@pytest.mark.builds
def test_a_missing_test_for_null_is_reported():
    with pytest.raises(AssertionError, match=r"gradients of \['x'\] needed: the gradient crashes"):
        check_op(opwright.load(YAML, SOURCE).plus, order=1)
