"""The gradients of a tensor's many uses add up without losing the later ones."""

import pytest

import opwright
from opwright import ops


@pytest.mark.parametrize("create_graph", [False, True])
@pytest.mark.parametrize(
    ("dtype", "uses", "each"), [("bfloat16", 1024, 1), ("float16", 4096, 1), ("float32", 8192, 0.1)]
)
def test_a_tensor_that_is_used_many_times(dtype, uses, each, create_graph):
    leaf = opwright.tensor(1, dtype, requires_grad=True)
    x = ops.assign(leaf)
    seen = []
    x.register_hook(seen.append)
    loss = ops.stack([x * each for _ in range(uses)], 0).sum()
    found = opwright.grad(loss, [x, leaf], create_graph=create_graph)
    for gradient in (*found, *seen):
        assert gradient.dtype == dtype
        assert gradient.item() == pytest.approx(uses * each, rel=2e-6)


def test_backward_adds_up_a_leafs_many_uses():
    leaf = opwright.tensor(1, "bfloat16", requires_grad=True)
    ops.stack([leaf] * 1024, 0).sum().backward()
    assert (leaf.grad.dtype, leaf.grad.item()) == (leaf.dtype, 1024)
