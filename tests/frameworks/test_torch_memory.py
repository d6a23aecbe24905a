"""Memory that torch's own ops accept, and that kernels cannot read as it is."""

import numpy as np
import pytest

import opwright
from frameworks.bridged import unaligned
from opwright import ops
from samples import spread

torch = pytest.importorskip("torch")
wrap = opwright.torch.wrap

VIEWS = {
    "whole": lambda x: x,
    "strided": lambda x: x.T[1:, ::2],
    "expanded": lambda x: x[1].expand(2, 4),
    "0-d": lambda x: x[1, 1],
    "empty": lambda x: x[:0],
}


@pytest.mark.parametrize("view", VIEWS.values(), ids=VIEWS)
@pytest.mark.parametrize("dtype", ["float16", "float32", "float64", "int16", "int32", "int64"])
def test_unaligned_values(dtype, view):
    x = view(torch.from_numpy(unaligned(np.arange(12, dtype=dtype).reshape(3, 4))))
    assert wrap(ops.add)(x, x).tolist() == (x.clone() * 2).tolist()


@pytest.mark.parametrize("compiled", [False, True])
def test_unaligned_inputs_and_gradients_at_two_orders(compiled):
    x, seed = (torch.from_numpy(unaligned(spread(3, seed=k))).requires_grad_() for k in range(2))
    assert x.data_ptr() % 8
    sin = torch.compile(wrap(ops.sin), backend="eager") if compiled else wrap(ops.sin)
    (first,) = torch.autograd.grad(sin(x), x, seed, create_graph=True)
    torch.testing.assert_close(first, x.cos() * seed)
    torch.testing.assert_close(torch.autograd.grad(first, x, seed)[0], -x.sin() * seed * seed)


@pytest.mark.parametrize(
    ("first", "second"), [("int8", "uint8"), ("int8", "int8"), ("int16", "int8")]
)
def test_narrow_integers(first, second):
    x, y = np.array([-128, 127], first), np.array([127, 3], second)
    found = wrap(ops.multiply)(torch.from_numpy(x), torch.from_numpy(y))
    np.testing.assert_array_equal(found.numpy(), x * y, strict=True)
