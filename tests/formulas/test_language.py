"""What the formula language promises, on ops of a user's library."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import opwright
from opwright import ops, tensor
from opwright.testing import check_op
from samples import spread

pytestmark = pytest.mark.builds

YAML = """
- op : guarded
  args : (Tensor x)
  output : Tensor(out)
  formula :
    root : sqrt(x)
    inverse : 1 / x
    out : (root * log(x) if x < 2 else root + floor(inverse)) if root > 0 else x ** 3
  backward : auto

- op : polar
  args : (Tensor radius, Tensor angle)
  output : Tensor(x), Tensor(y), Tensor(is_far)
  formula :
    x : radius * cos(angle)
    y : radius * sin(angle)
    is_far : radius > 1
  backward : auto

- op : gated
  args : (Tensor x, Tensor gate, Tensor bias, str kind = "silu")
  output : Tensor(out)
  optional : bias
  formula : x * (silu(gate) if kind == "silu" else gelu(gate, approximate=True)) + bias
  backward : auto

- op : binarize
  args : (Tensor x)
  output : Tensor(out)
  formula : sign(x)
  backward : binarize_grad

- backward_op : binarize_grad
  forward : binarize
  args : (Tensor out_grad)
  output : Tensor(x_grad)
  formula : out_grad

- op : binary_product
  args : (Tensor x)
  output : Tensor(out)
  formula : 3 * binarize(x)
  backward : auto

- op : underived
  args : (Tensor x)
  output : Tensor(out)
  formula : 2 * x
  dtypes : float32, int32
"""


@pytest.fixture(scope="module")
def library():
    return opwright.load(YAML)


@pytest.mark.parametrize("mode", [opwright.no_grad, opwright.composite_gradients])
def test_a_branch_that_is_not_taken_leaks_no_nan_at_any_order(library, mode):
    x = tensor([-2.0, 0.0, 4.0], "float64", requires_grad=True)
    results = [library.guarded(x)]
    with mode():
        assert_allclose(library.guarded_grad(x, ops.full([3], 1, "float64")), [12, 0, 1 / 4])
    for _ in range(4):
        results += opwright.grad(results[-1].sum(), x, create_graph=True)
    expected = [[-8, 0, 2], [12, 0, 1 / 4], [-12, 0, -1 / 32], [6, 6, 3 / 256], [0, 0, -15 / 2048]]
    assert_allclose([each.numpy() for each in results], expected)


def test_several_outputs(library):
    x, y, is_far = library.polar(tensor([2.0, 0.5]), tensor(np.pi / 2))
    assert_allclose([x.numpy(), y.numpy()], [[0, 0], [2, 0.5]], atol=1e-6)
    assert (is_far.dtype, is_far.tolist()) == ("bool", [True, False])
    names = [each.name for each in opwright.schema(library.polar_grad).arguments]
    assert names == ["radius", "angle", "x_grad", "y_grad"]
    check_op(library.polar, spread(2, 1), spread(3), order=3)


@pytest.mark.parametrize("bias", [None, spread(3, seed=2)])
def test_standard_ops_strings_and_optional_inputs(library, bias):
    x, gate = tensor(spread(2, 3)), tensor(spread(2, 3, seed=1))
    for kind, activated in [("silu", ops.silu(gate)), ("gelu", ops.gelu(gate, True))]:
        found = library.gated(x, gate, None if bias is None else tensor(bias), kind)
        assert_allclose(found, (x * activated).numpy() + (0 if bias is None else bias))
        check_op(library.gated, x, gate, bias, kind, order=3)


def test_a_called_op_keeps_its_own_gradient(library):
    x = tensor([-0.5, 2.0], requires_grad=True)
    library.binary_product(x).sum().backward()
    assert x.grad.tolist() == [3, 3]


def test_dtypes_and_a_missing_derivative(library):
    assert library.underived(tensor([4], "int32")).item() == 8
    with pytest.raises(
        NotImplementedError, match=r"underived: no kernel for float64.*int32, float32"
    ):
        library.underived(tensor(1.0, "float64"))
    with pytest.raises(RuntimeError, match=r"underived: no gradient for x.*no backward entry"):
        library.underived(tensor(1.0, requires_grad=True)).backward()
