"""What the modes do to ops that are wrapped for torch and JAX."""

import numpy as np
import pytest

import opwright
from opwright import ops
from samples import spread

X = spread(3, 3).astype(np.float32)


def test_torch_calls_are_profiled_and_checked():
    torch = pytest.importorskip("torch")
    sqrt = opwright.torch.wrap(ops.sqrt)
    with opwright.profile() as profile:
        sqrt(torch.ones(2, requires_grad=True)).sum().backward()
    assert [event.name for event in profile.events] == ["sqrt", "sqrt_grad"]
    with opwright.check_nan_inf(), pytest.raises(opwright.NonFiniteError, match="sqrt_grad"):
        sqrt(torch.zeros(2, requires_grad=True)).sum().backward()


@pytest.mark.parametrize("compiled", [False, True])
def test_autocast_leaves_torch_its_dtypes(compiled):
    torch = pytest.importorskip("torch")
    matmul = opwright.torch.wrap(ops.matmul)
    if compiled:
        matmul = torch.compile(matmul, backend="aot_eager", fullgraph=True)
    x = torch.tensor(X, requires_grad=True)
    with opwright.autocast("bfloat16"):
        product = matmul(x, x)
    torch.testing.assert_close(product, x @ x)
    torch.testing.assert_close(*(torch.autograd.grad(y.sum(), x) for y in (product, x @ x)))


@pytest.mark.builds
def test_no_mode_reaches_a_jax_program():
    jax = pytest.importorskip("jax")
    matmul, log = jax.jit(opwright.jax.wrap(ops.matmul)), opwright.jax.wrap(ops.log)
    with opwright.autocast("bfloat16"), opwright.check_nan_inf(), opwright.profile() as profile:
        np.testing.assert_allclose(matmul(X, X), X @ X, atol=1e-5)
        assert log(np.float32(0)) == -np.inf
    assert [event.name for event in profile.events if event.place != "meta"] == []
    np.testing.assert_allclose(matmul(X, X), X @ X, atol=1e-5)
