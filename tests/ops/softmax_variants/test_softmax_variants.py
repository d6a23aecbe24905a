"""The masked softmaxes against torch, and gumbel_softmax against its distribution."""

import numpy as np
import pytest

import opwright
from ops.losses.against_torch import assert_as_torch, torch
from opwright import ops, tensor
from samples import spread

X = spread(2, 3, 19, 19)
ABOVE = np.triu(np.full((2, 1, 19, 19), -np.inf), 1)


def test_masks():
    def theirs(x, mask):
        return torch.softmax(x + mask, -1)

    assert_as_torch(ops.fused_softmax_mask, theirs, [X], [ABOVE + spread(2, 1, 19, 19)], order=2)
    assert_as_torch(lambda x, _: ops.fused_softmax_mask_upper_triangle(x), theirs, [X], [ABOVE])


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_hard_draws_follow_the_softmax(dtype):
    opwright.seed(0)
    chances = np.array([0.1, 0.6, 0, 0.3])
    x = ops.log(tensor(np.tile(chances[:, None], 20000), dtype))
    draws = ops.gumbel_softmax(x, 3.0, True, 0)
    assert draws.dtype == dtype
    draws = draws.astype("float32").numpy()
    assert set(np.unique(draws)) == {0, 1}
    assert (draws.sum(0) == 1).all()
    np.testing.assert_allclose(draws.mean(1), chances, atol=0.015)


@pytest.mark.parametrize("hard", [False, True])
def test_the_gradient_is_that_of_the_soft_draw(hard):
    def draw(x, temperature, hard):
        opwright.seed(1)
        return ops.gumbel_softmax(x, temperature, hard)

    noise = torch.tensor(np.log(draw(tensor(np.zeros((4, 5))), 1, False).numpy()))

    def theirs(x):
        soft = torch.softmax((x + noise) / 0.5, -1)
        return (soft == soft.amax(-1, True)) + (soft - soft.detach()) if hard else soft

    assert_as_torch(lambda x: draw(x, 0.5, hard), theirs, [spread(4, 5)], order=2)


@pytest.mark.parametrize("shape", [(), (0, 2), (2, 0)])
def test_a_draw_keeps_its_shape(shape):
    np.testing.assert_array_equal(
        ops.gumbel_softmax(tensor(spread(*shape)), 1, True).numpy(), np.ones(shape), strict=True
    )


def test_errors():
    with pytest.raises(ValueError, match="temperature must be positive"):
        ops.gumbel_softmax(tensor(X), 0)
    with pytest.raises(ValueError, match="mask"):
        ops.fused_softmax_mask(tensor(X), tensor(X))
    with pytest.raises(ValueError, match="19"):
        ops.fused_softmax_mask_upper_triangle(tensor(X[..., :3]))
